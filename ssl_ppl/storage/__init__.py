"""Saved fits: the archive, the forms that classes declare, and migrations. See docs/saving.md."""
