"""Clustering-based discretization (Duong-Trung et al.): K-means, a linear SVM, then a point in the cluster."""
