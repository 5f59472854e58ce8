"""Reading, fixing and cutting tools' results."""
