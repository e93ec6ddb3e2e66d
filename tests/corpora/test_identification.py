"""Identification and parsing of published corpora, on generated directories and real data."""

import pytest

from tests.corpora.helpers import LFS_POINTER, get_fields, get_skip_reasons, has_note
from tonewise.corpora import Utterance, read_corpus
from tonewise.corpora.layout import CorpusSpec, Subset
from tonewise.runtime.errors import InputError


@pytest.mark.parametrize("name", ["emodb", "ravdess", "cremad", "banglaser"])
def test_filename_metadata_matches_real_manifest(data, make_corpus, name):
    from_manifest = read_corpus(data / name)
    paths = {str(clip.path.relative_to((data / name).resolve())): clip for clip in from_manifest.utterances}
    root = make_corpus(*paths)
    from_filenames = read_corpus(root)
    assert from_manifest.name == from_filenames.name == name
    assert set(get_skip_reasons(from_filenames).values()) <= {"silent in the published corpus"}
    assert len(from_filenames.utterances) + len(from_filenames.skipped) == len(paths)
    for clip in from_filenames.utterances:
        expected = paths[str(clip.path.relative_to(root))]
        assert (clip.emotion, clip.speaker) == (expected.emotion, expected.speaker)
        assert clip.sex in (expected.sex, None)


@pytest.fixture
def iemocap(make_corpus):
    labels = {
        "Ses03F_impro05a_M004": "sad",
        "Ses03F_impro05a_F000": "exc",
        "Ses03F_impro05a_F001": "fru",
        "Ses03F_impro05a_F002": "xxx",
        "Ses05M_script01_1b_F003": "hap",
        "Ses05M_script01_1b_M001": "exc",
    }
    files = {}
    for clip, label in labels.items():
        dialog, session = clip.rpartition("_")[0], f"IEMOCAP_full_release/Session{clip[4]}"
        files[f"{session}/sentences/wav/{dialog}/{clip}.wav"] = "R"
        files[f"{session}/dialog/wav/{dialog}.wav"] = "R"
        entry = f"[12.3400 - 15.6700]\t{clip}\t{label}\t[2.0000, 2.5000, 3.0000]\r\n"
        consensus = f"{session}/dialog/EmoEvaluation/{dialog}.txt"
        files[consensus] = files.get(consensus, "% [START - END]\r\n\r\n") + entry + "C-E2:\tAnger;\t()\r\n"
        files[f"{session}/dialog/EmoEvaluation/._{dialog}.txt"] = b"\x00\x05\xff"
        files[f"{session}/dialog/EmoEvaluation/Categorical/{dialog}_e2_cat.txt"] = entry.replace(label, "ang")
    return make_corpus(files=files)


def test_iemocap_reads_speaker_from_last_field(iemocap):
    corpus = read_corpus(iemocap)
    assert get_fields(corpus, "corpus", "emotion", "speaker", "sex", "fold", "start") == [
        ("iemocap", "happy", "Ses03F", "female", "3", None),
        ("iemocap", "sad", "Ses03M", "male", "3", None),
        ("iemocap", "happy", "Ses05F", "female", "5", None),
        ("iemocap", "happy", "Ses05M", "male", "5", None),
    ]
    assert corpus.utterances[0].extra["activation"] == "2.5000"
    assert set(get_skip_reasons(corpus).values()) == {
        "no rater consensus",
        "an unsegmented dialog; its sentence files are read instead",
    }
    assert has_note(corpus, "subset 4class") and has_note(corpus, "5,531")


@pytest.mark.parametrize(
    ("subset", "emotions"),
    [
        ("4class-no-excited", "sad happy"),
        ("improvised", "happy sad"),
        ("improvised-no-excited", "sad"),
        ("all", "excited frustrated sad happy excited"),
    ],
)
def test_iemocap_subsets(iemocap, subset, emotions):
    assert [clip.emotion for clip in read_corpus(iemocap, subset=subset).utterances] == emotions.split()


def test_iemocap_reports_missing_files(iemocap):
    next(iemocap.rglob("*_M004.wav")).unlink()
    assert "audio file is missing" in get_skip_reasons(read_corpus(iemocap))["Ses03F_impro05a_M004"]
    with pytest.raises(InputError, match="no dialog/EmoEvaluation"):
        read_corpus(next(iemocap.rglob("sentences")))


def test_warns_about_iemocap_marker_used_as_speaker_id(make_corpus):
    names = ["Ses01F_impro01_M000.wav", "Ses01M_impro01_M000.wav"]
    rows = "path,emotion,speaker\n" + "".join(f"{name},exc,{name[:6]}\n" for name in names)
    root = make_corpus(*names, files={"manifest.csv": rows})
    assert has_note(read_corpus(root), "speaker Ses01M is listed under several ids")
    assert get_fields(read_corpus(root), "emotion") == [("excited",)] * 2
    assert get_fields(read_corpus(root, subset="4class"), "emotion") == [("happy",)] * 2


@pytest.mark.parametrize("label_filename", ["Evalution.txt", "Evaluation.txt"])
def test_msp_improv_uses_consensus_label(make_corpus, label_filename):
    clips = {"S07H-F03-S-FM02": "N", "S07H-M03-T-MF01": "O", "S07H-M03-R-MM01": "X"}
    text = "".join(
        f"UTD-IMPROV-{clip}.avi; {label}; A:2.800000; V:3.200000; D:NaN ; N:3.600000;\n"
        "rater17-p1; Sad; Sad,Happy; A:3.000000; V:3.000000; D:NaN; N:4.000000;\n\n"
        for clip, label in clips.items()
    )
    root = make_corpus(
        *(f"Audio/session3/S07H/S/MSP-IMPROV-{clip}.wav" for clip in clips), files={label_filename: text}
    )
    corpus = read_corpus(root)
    assert get_fields(corpus, "corpus", "emotion", "speaker", "fold") == [
        ("msp-improv", "neutral", "F03", "3")
    ]
    extra = corpus.utterances[0].extra
    assert (extra["activation"], extra["valence"], extra.get("dominance")) == ("2.800000", "3.200000", None)
    assert list(get_skip_reasons(corpus).values()) == ["no rater consensus"]
    assert get_fields(read_corpus(root, subset="all"), "emotion") == [("neutral",), ("other",)]


def test_emodb_2_excludes_laryngograms_and_ambiguous_takes(make_corpus):
    names = ["09a01Aa.wav", "10b03Fc.wav", "10b03Fdxx.wav"]
    root = make_corpus(
        *(f"{directory}/{name}" for directory in ("wav", "laryngo") for name in names), "wav/intro.wav"
    )
    corpus = read_corpus(root)
    assert get_fields(corpus, "path", "emotion", "speaker", "sex") == [
        (root / "wav" / names[0], "fearful", "09", "female"),
        (root / "wav" / names[1], "happy", "10", "male"),
    ]
    assert "laryngograph" in get_skip_reasons(corpus)["laryngo/09a01Aa.wav"]
    assert get_skip_reasons(corpus)["wav/intro.wav"] == "not a valid EmoDB filename"
    assert len(read_corpus(root, subset="all").utterances) == 3


def test_ravdess_skips_duplicates_and_video(make_corpus):
    speech, song = "Actor_08/03-01-07-02-01-02-08.wav", "Actor_07/03-02-02-01-01-01-07.wav"
    duplicate, video = f"audio_speech_actors_01-24/{speech}", "Actor_08/01-01-07-02-01-02-08.mp4"
    root = make_corpus(
        speech, song, duplicate, video, f"__MACOSX/{speech}", "Actor_08/._03-01-07-02-01-02-08.wav"
    )
    corpus = read_corpus(root)
    assert get_fields(corpus, "path", "emotion", "speaker", "sex") == [
        (root / speech, "disgusted", "08", "female")
    ]
    assert get_skip_reasons(corpus).keys() == {duplicate, video}
    assert get_fields(read_corpus(root, subset="song"), "emotion") == [("calm",)]


def test_path_hints_resolve_ambiguous_filenames(make_corpus):
    root = make_corpus(
        *(f"{directory}/03-01-03-01-01-01-01.wav" for directory in ("x", "BanglaSER", "y/Actor_01"))
    )
    assert get_fields(read_corpus(root / "BanglaSER"), "emotion") == [("angry",)]
    assert get_fields(read_corpus(root / "y"), "emotion") == [("happy",)]
    with pytest.raises(InputError, match="match both BanglaSER and RAVDESS"):
        read_corpus(root / "x")


def test_rejects_ambiguous_filenames_without_manifest(make_corpus):
    names = [f"Actor_{actor:02}/03-01-07-01-01-01-{actor:02}.wav" for actor in range(1, 29)]
    with pytest.raises(InputError, match="resemble RAVDESS's"):
        read_corpus(make_corpus(*names))
    rows = "path,emotion\n" + "".join(f"{name},sad\n" for name in names)
    assert read_corpus(make_corpus(files={"manifest.csv": rows})).name == "custom"


def test_rejects_directory_with_multiple_corpora(make_corpus):
    with pytest.raises(InputError, match="contains both EmoDB and SAVEE"):
        read_corpus(
            make_corpus("a/03a01Fa.wav", "a/03a01Wa.wav", "a/03a01Ta.wav", "b/DC_a01.wav", "b/DC_h01.wav")
        )


def test_cremad_reads_annotations(make_corpus):
    clips = ["1033_TIE_FEA_XX", "1040_ITH_SAD_X", "1076_MTI_SAD_XX"]
    root = make_corpus(
        *(f"AudioWAV/{clip}.wav" for clip in clips),
        "AudioMP3/1033_TIE_FEA_XX.mp3",
        files={
            "AudioWAV/1001_IEO_ANG_HI.wav": LFS_POINTER,
            "VideoDemographics.csv": '"ActorID","Age","Sex"\n1033,31,"Male"\n',
            "processedResults/summaryTable.csv": '"","FileName","VoiceVote"\n'
            '"1","1033_TIE_FEA_XX","A:F"\n"2","1040_ITH_SAD_XX","N"\n',
        },
    )
    for corpus in (read_corpus(root), read_corpus(root / "AudioWAV")):
        assert get_fields(corpus, "emotion", "speaker", "sex") == [
            ("fearful", "1033", "male"),
            ("sad", "1040", None),
        ]
    assert get_skip_reasons(read_corpus(root)).keys() == {
        "AudioMP3/1033_TIE_FEA_XX.mp3",
        "AudioWAV/1001_IEO_ANG_HI.wav",
        "AudioWAV/1076_MTI_SAD_XX.wav",
    }
    assert get_fields(read_corpus(root, subset="heard"), "emotion", "speaker") == [("neutral", "1040")]


def test_lfs_pointer_error_includes_remedy(make_corpus):
    with pytest.raises(InputError, match="git lfs pull"):
        read_corpus(make_corpus(files={"AudioWAV/1001_IEO_ANG_HI.wav": LFS_POINTER}))


def test_tess_reads_kaggle_layout(make_corpus):
    names = [
        "OAF_Pleasant_surprise/OAF_back_ps.wav",
        "OAF_neutral/OA_bite_neutral.wav",
        "YAF_fear/YAF_dog_fear.wav",
    ]
    corpus = read_corpus(make_corpus(*names, *(f"TESS data/{name}" for name in names)))
    assert get_fields(corpus, "emotion", "speaker") == [
        ("surprised", "OAF"),
        ("neutral", "OAF"),
        ("fearful", "YAF"),
    ]
    assert len(corpus.skipped) == 3


@pytest.mark.parametrize("separator", "/_")
def test_savee_reads_nested_and_flat_layouts(make_corpus, separator):
    corpus = read_corpus(
        make_corpus(
            f"DC{separator}sa04.wav",
            f"DC{separator}su04.wav",
            f"KL{separator}a04.wav",
            f"KL{separator}sa04.wav",
        )
    )
    assert get_fields(corpus, "emotion", "speaker") == [
        ("sad", "DC"),
        ("surprised", "DC"),
        ("angry", "KL"),
        ("sad", "KL"),
    ]


def test_deduplicates_by_stem_without_extra_fields(make_corpus, monkeypatch):
    spec = CorpusSpec(
        "custom", "Custom", lambda path: Utterance(path, "sad", "ann"), {"all": Subset("every clip")}
    )
    monkeypatch.setattr("tonewise.corpora.identification.CORPUS_SPECS", [spec])
    corpus = read_corpus(make_corpus("one.wav", "two.wav", "mp3/two.mp3"))
    assert [clip.path.name for clip in corpus.utterances] == ["one.wav", "two.wav"]
