"""Mining, splits and training exports."""
