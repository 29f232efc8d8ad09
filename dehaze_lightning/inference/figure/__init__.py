"""The figure that papers print: a row of methods for each image, with an enlarged box and each one's score."""
