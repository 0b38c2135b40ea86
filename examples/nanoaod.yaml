# Cuts on CMS NanoAOD, whose other 1,490 columns pass through.
id: [run, luminosityBlock, event]
define:
  good_jet: Jet_pt > 30 and abs(Jet_eta) < 2.4 and bit(Jet_jetId, 1)
paths:
  single_muon:
    when: HLT_IsoMu24 and any(Muon_tightId and Muon_pt > 26)
  two_jets:
    when: count(good_jet) >= 2
  b_jet_and_met:
    when: max(Jet_btagDeepB[good_jet]) > 0.1 and MET_pt > 20
