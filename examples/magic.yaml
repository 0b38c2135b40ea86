models:
  knn: gamma
paths:
  signal:
    when: knn.score >= 0.9
  zero_bias:
    prescale: 1000
