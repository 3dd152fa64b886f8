"""Notices: which groups are in trouble, when to say so, in what words, and to whom."""
