from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.evaluation.samples import LABELS, make_utterances
from tonewise import InputError, UsageError
from tonewise.corpora import read_corpus
from tonewise.evaluation.splits import (
    build_fold_notes,
    describe_protocol,
    is_speaker_independent,
    make_folds,
    split_for_training,
    split_validation,
)


def list_indices(utterances):
    return list(range(len(utterances)))


def make_folds_without_duplicates(utterances, **options):
    return make_folds(utterances, list_indices(utterances), **options)


def get_speakers(utterances, indices):
    return {utterances[index].global_speaker_id for index in indices}


@pytest.mark.parametrize(
    ("speaker_count", "fold_count", "expected"), [(12, None, 5), (3, None, 3), (7, 7, 7)]
)
def test_speaker_folds_are_exhaustive_and_speaker_disjoint(speaker_count, fold_count, expected):
    utterances = make_utterances(speaker_count)
    folds = make_folds_without_duplicates(utterances, fold_count=fold_count)
    assert len(folds) == expected
    assert sorted(index for fold in folds for index in fold.test) == list_indices(utterances)
    for fold in folds:
        assert fold.test
        assert sorted(fold.train + fold.test) == list_indices(utterances)
        assert not get_speakers(utterances, fold.train) & get_speakers(utterances, fold.test)
    assert is_speaker_independent(utterances, folds)
    assert build_fold_notes(utterances, folds) == []


def test_speaker_folds_ignore_seed_and_row_order():
    def list_test_speakers(utterances, seed):
        return [
            get_speakers(utterances, fold.test)
            for fold in make_folds_without_duplicates(utterances, seed=seed)
        ]

    assert list_test_speakers(make_utterances(12), 0) == list_test_speakers(make_utterances(12)[::-1], 7)


def test_speaker_folds_are_stratified_by_sex():
    utterances = make_utterances(10)
    assert all(
        {utterances[index].sex for index in fold.test} == {"f", "m"}
        for fold in make_folds_without_duplicates(utterances)
    )


def test_ten_emodb_folds_are_leave_one_speaker_out(data):
    utterances = read_corpus(data / "emodb").utterances
    folds = make_folds_without_duplicates(utterances, fold_count=10)
    assert [len(get_speakers(utterances, fold.test)) for fold in folds] == [1] * 10
    assert describe_protocol(utterances, folds, "speakers") == "leave one speaker out, 10 folds"


def test_random_folds_are_seeded_stratified_and_speaker_dependent():
    utterances = make_utterances(5)
    folds = make_folds_without_duplicates(utterances, split="random", seed=1)
    assert (
        folds
        == make_folds_without_duplicates(utterances, split="random", seed=1)
        != make_folds_without_duplicates(utterances, split="random", seed=2)
    )
    for fold in folds:
        assert Counter(utterances[index].emotion for index in fold.test) == dict.fromkeys(LABELS, 2)
    assert not is_speaker_independent(utterances, folds)
    assert "seen in training: 5 of 5" in build_fold_notes(utterances, folds)[0]


@pytest.mark.parametrize("speaker", [None, "01"])
def test_falls_back_to_clip_folds_without_two_speakers(speaker):
    utterances = [replace(clip, speaker=speaker) for clip in make_utterances()]
    folds = make_folds_without_duplicates(utterances)
    assert describe_protocol(utterances, folds, "speakers") == "5 folds of random clips"
    assert not is_speaker_independent(utterances, folds)
    assert build_fold_notes(utterances, folds)


def test_missing_speaker_id_prevents_independence():
    first, *others = make_utterances()
    utterances = [replace(first, speaker=None), *others]
    assert not is_speaker_independent(utterances, make_folds_without_duplicates(utterances))


def test_predefined_folds_are_naturally_sorted_and_checked_for_independence():
    disjoint = [replace(clip, fold=str(int(clip.speaker) + 8)) for clip in make_utterances(4)]
    folds = make_folds_without_duplicates(disjoint, split="given")
    assert [fold.name for fold in folds] == ["8", "9", "10", "11"]
    assert is_speaker_independent(disjoint, folds)
    mixed = [replace(clip, fold=str(index % 2)) for index, clip in enumerate(disjoint)]
    assert not is_speaker_independent(mixed, make_folds_without_duplicates(mixed, split="given"))


def test_predefined_validation_speakers_count_as_seen():
    utterances = [
        replace(clip, split=["train", "validation", "test"][int(clip.speaker)]) for clip in make_utterances(3)
    ]
    (fold,) = make_folds_without_duplicates(utterances, split="given")
    assert [get_speakers(utterances, part) for part in (fold.train, fold.validation, fold.test)] == [
        {"c/00"},
        {"c/01"},
        {"c/02"},
    ]
    assert is_speaker_independent(utterances, [fold])
    utterances[-1] = replace(utterances[-1], split="validation")
    assert not is_speaker_independent(utterances, make_folds_without_duplicates(utterances, split="given"))


@given(
    st.lists(st.integers(0, 60), min_size=36, max_size=36), st.sampled_from(["speakers", "random", "given"])
)
def test_duplicates_never_cross_split(groups, split):
    assume(len(set(groups)) > 20)
    utterances = [replace(clip, fold=str(index % 3)) for index, clip in enumerate(make_utterances())]
    for fold in make_folds(utterances, groups, split=split):
        train, validation = split_validation(utterances, groups, fold.train, validation_share=0.2)
        parts = [{groups[index] for index in part} for part in (train, validation, fold.test)]
        assert sum(map(len, parts)) == len(set.union(*parts))
        assert sorted(fold.train + fold.test + fold.excluded) == list_indices(utterances)
        assert split != "random" or not fold.excluded


def test_duplicate_under_other_speaker_is_excluded_from_training():
    utterances = make_utterances(2)
    folds = make_folds(utterances, [*range(11), 0])
    assert sorted(fold.excluded for fold in folds) == [[0], [11]]
    assert "duplicates of held-out clips: 2" in build_fold_notes(utterances, folds)[0]
    with pytest.raises(InputError, match="empty training set"):
        make_folds(utterances, [*range(6)] * 2)


def test_duplicated_corpus_keeps_validation_clips():
    utterances, groups = (
        make_utterances(10, corpus="wav") + make_utterances(10, corpus="mp3")[::-1],
        [*range(60), *range(60)[::-1]],
    )
    for seed in range(5):
        train, validation = split_for_training(utterances, groups, validation_share=0.1, seed=seed)
        assert validation and not {groups[index] for index in train} & {groups[index] for index in validation}


def test_notes_class_missing_from_training():
    first, *others = make_utterances(2)
    utterances = [replace(first, emotion="rare"), *others]
    assert (
        "no training clip of rare"
        in build_fold_notes(utterances, make_folds_without_duplicates(utterances))[0]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fold_count": 7}, r"at most the number of speakers \(6\), got 7"),
        ({"fold_count": 1}, "2 or more, got 1"),
        ({"split": "given"}, "needs predefined folds"),
        ({"split": "speaker"}, "must be speakers, random or given, got 'speaker'"),
    ],
)
def test_rejects_invalid_fold_options(options, message):
    with pytest.raises(UsageError, match=message):
        make_folds_without_duplicates(make_utterances(), **options)


def test_validation_is_speaker_disjoint_and_stratified_per_corpus():
    utterances = make_utterances(10, corpus="a") + make_utterances(20, corpus="b")
    all_indices = list_indices(utterances)
    train, validation = split_validation(utterances, all_indices, all_indices, validation_share=0.2, seed=3)
    assert sorted(train + validation) == all_indices
    assert not get_speakers(utterances, train) & get_speakers(utterances, validation)
    validation_counts = Counter((utterances[index].corpus, utterances[index].sex) for index in validation)
    assert validation_counts == {("a", "f"): 6, ("a", "m"): 6, ("b", "f"): 12, ("b", "m"): 12}
    assert (
        validation != split_validation(utterances, all_indices, all_indices, validation_share=0.2, seed=4)[1]
    )


def test_validation_falls_back_to_stratified_clips():
    utterances = [replace(clip, sex=None) for clip in make_utterances(2, take_count=5)]
    _, validation = split_validation(
        utterances, list_indices(utterances), list_indices(utterances), validation_share=0.2
    )
    assert Counter(utterances[index].emotion for index in validation) == dict.fromkeys(LABELS, 2)


@pytest.mark.parametrize("take_count", [1, 4])
def test_validation_keeps_every_class_in_training(take_count):
    utterances = [
        replace(clip, emotion=clip.speaker)
        for clip in make_utterances(5, take_count)
        if clip.emotion == "sad"
    ]
    train, validation = split_validation(
        utterances, list_indices(utterances), list_indices(utterances), validation_share=0.9
    )
    assert len({utterances[index].emotion for index in train}) == 5
    assert bool(validation) == (take_count > 1)
