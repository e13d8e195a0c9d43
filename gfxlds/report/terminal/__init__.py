"""Formats reports, diffs and summaries as text on a `Page`. No analysis happens here."""
