"""Tests of the reference applications, and what runs them locally."""
