"""Linear layouts over GF(2), and Triton's encodings as such layouts."""
