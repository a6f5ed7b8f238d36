"""From labels as users write them to class numbers. See docs/labels.md."""
