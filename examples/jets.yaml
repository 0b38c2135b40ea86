id: event
models:
  m: jets
paths:
  signal:
    when: jet1_pt > 80 and m.score >= 0.9
  zero_bias:
    prescale: 1000
