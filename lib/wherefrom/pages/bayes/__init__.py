"""The paper's methods, Naive Bayes (NB) and Hidden Naive Bayes (HNB): counting, smoothing and scoring."""
