"""One module per study: a paper's experiments and published scores. This registry imports none of them."""

STUDIES = ("skipgcngat", "hybridemonet", "prosody-resnet", "sigwavnet", "conformer-augru", "comparison")
