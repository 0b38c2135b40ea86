# The mass of two muons from their four-momenta, on CMS open data.
id: [Run, Event]
define:
  mass: sqrt((E1 + E2)**2 - (px1 + px2)**2 - (py1 + py2)**2 - (pz1 + pz2)**2)
store: [mass]
paths:
  z:
    when: Q1 != Q2 and 80 < mass < 100
  zero_bias:
    prescale: 100
