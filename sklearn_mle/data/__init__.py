"""What users pass, as blocks of rows in memory or on a cluster, and sums over those blocks."""
