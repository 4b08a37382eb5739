"""Apply the corpus rules to an Arrow table in memory, with no JVM."""

from wherefrom.tweets.corpus.in_memory.assembly import build_documents_from_table

__all__ = ["build_documents_from_table"]
