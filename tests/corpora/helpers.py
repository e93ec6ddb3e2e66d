"""Projections of a corpus, for assertions."""

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def get_fields(corpus, *fields):
    return [tuple(getattr(utterance, field) for field in fields) for utterance in corpus.utterances]


def get_skip_reasons(corpus):
    return {skipped.item: skipped.reason for skipped in corpus.skipped}


def has_note(corpus, substring):
    return any(substring in note for note in corpus.notes)
