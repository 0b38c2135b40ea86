# Z bosons and jets, on the Scikit-HEP HZZ sample.
define:
  muon_pt: hypot(Muon_Px, Muon_Py)
  jet_pt: hypot(Jet_Px, Jet_Py)
  ht: sum(jet_pt[jet_pt > 30])
  pair_mass: >
    sqrt((first(Muon_E) + second(Muon_E))**2 - (first(Muon_Px) + second(Muon_Px))**2
    - (first(Muon_Py) + second(Muon_Py))**2 - (first(Muon_Pz) + second(Muon_Pz))**2)
store: [ht]
paths:
  z_to_muons:
    when: any(first(Muon_Charge) != second(Muon_Charge) and 60 < pair_mass < 120)
  three_jets:
    when: count(jet_pt > 30) >= 3
  hard_second_muon:
    when: muon_pt[1] > 60 and ht > 100
