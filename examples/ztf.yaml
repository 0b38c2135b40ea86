# Supernova candidates among ZTF alerts, as the Fink broker enriches them.
id: candid
time: timestamp
define:
  same_band: prv_candidates[prv_candidates.fid == candidate.fid]
paths:
  brightening:
    when: candidate.magpsf < min(same_band.magpsf) and candidate.isdiffpos in ["t", "1"]
  hosted:
    when: mangrove["HyperLEDA_name"] != "None"
  unmatched:
    when: cdsxmatch == "Unknown" and count(prv_candidates.magpsf) >= 2 and timestamp > "2019-01-01"
    once_per: {key: objectId, within: 12h}
