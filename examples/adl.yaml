# The eight tasks of the IRIS-HEP ADL benchmark, on CMS NanoAOD. Each task plots a quantity; here a path cuts on it.
define:
  leptons: concat(Muon, Electron)
  hard_leptons: "[l for l in leptons if l.pt > 10]"
  top: "min(combinations(Jet, 3), key=lambda t: abs(mass(*t) - 172.5))"
  clean_jets: "[j for j in Jet if j.pt > 30 and all(delta_r(j, l) >= 0.4 for l in hard_leptons)]"
  same_flavour: concat(combinations(Muon, 2), combinations(Electron, 2))
  z: "min([p for p in same_flavour if p[0].charge != p[1].charge], key=lambda p: abs(mass(*p) - 91.2))"
  third: "max([l for l in leptons if delta_r(l, z[0]) > 0 and delta_r(l, z[1]) > 0], key=lambda l: l.pt)"
paths:
  task1:
    description: Missing transverse energy.
    when: MET_pt > 120
  task2:
    description: The transverse momentum of any jet.
    when: any(j.pt > 250 for j in Jet)
  task3:
    description: That of a central jet.
    when: any(j.pt > 200 for j in Jet if abs(j.eta) < 1)
  task4:
    description: Missing energy, with two jets above 40 GeV.
    when: MET_pt > 80 and count(j.pt > 40 for j in Jet) >= 2
  task5:
    description: Missing energy, with opposite muons near the Z mass.
    when: >
      MET_pt > 30 and
      any(a.charge != b.charge and 60 < mass(a, b) < 120 for a, b in combinations(Muon, 2))
  task6:
    description: The momentum and the best b-tag of the three jets nearest the top mass.
    when: pt(*top) > 200 and max(j.btagDeepB for j in top) > 0.9
  task7:
    description: The scalar sum of jets that are far from every lepton.
    when: sum(j.pt for j in clean_jets) > 500
  task8:
    description: The transverse mass of the missing energy and the hardest lepton outside the best Z pair.
    when: len(leptons) >= 3 and sqrt(2 * third.pt * MET_pt * (1 - cos(delta_phi(third.phi, MET_phi)))) > 80
