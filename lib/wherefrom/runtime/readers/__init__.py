"""Product-independent readers: input listing, compression, archives, CSV, JSON, Parquet and column mapping."""
