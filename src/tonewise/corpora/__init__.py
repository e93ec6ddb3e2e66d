"""Readers for labeled speech corpora, in their original layouts."""

from tonewise.corpora.reader import read_corpus
from tonewise.corpora.utterance import Corpus, Skipped, Utterance

__all__ = ["Corpus", "Skipped", "Utterance", "read_corpus"]
