"""ELAN's annotation format, EAF. Times are in milliseconds."""

from xml.etree import ElementTree

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers._fields import MILLISECONDS_PER_SECOND, parse_time, parse_turn
from tonewise.runtime.formats.readers._tiers import Role, build_tier, extract_turns
from tonewise.runtime.types import Turn


def parse_elan(text: str) -> list[Turn]:
    # pympi reads only from a path, and rustling does not terminate on a cyclic reference.
    try:
        document = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"invalid ELAN file: {error}") from error
    if document.tag != "ANNOTATION_DOCUMENT":
        raise InputError(f"expected the XML root element ANNOTATION_DOCUMENT, got {document.tag[:60]!r}")
    times_by_annotation = _parse_annotation_times(document)
    participants = {tier.get("TIER_ID", ""): tier.get("PARTICIPANT", "") for tier in document.iter("TIER")}
    tiers = []
    for element in document.iter("TIER"):
        name, parent_name = element.get("TIER_ID", ""), element.get("PARENT_REF", "")
        intervals = []
        for annotation in element.iterfind("ANNOTATION/*"):
            annotation_id = annotation.get("ANNOTATION_ID")
            location = f"annotation {annotation_id!r} of tier {name!r}"
            if times_s := times_by_annotation.get(annotation.get("ANNOTATION_REF", annotation_id)):
                intervals.append(parse_turn(*times_s, location, text=annotation.findtext("ANNOTATION_VALUE")))
            elif not parent_name:
                raise InputError(f"{location} has no time; align it in ELAN")
        tier = build_tier(name, intervals, participants[name] or participants.get(parent_name, ""))
        # A dependent tier annotates its parent's turns, so it is used only if it is their transcript.
        if not parent_name or (tier.role is Role.TEXT and tier.speaker):
            tiers.append(tier)
    return extract_turns(tiers)


def _parse_annotation_times(document: ElementTree.Element) -> dict[str | None, tuple[float, float]]:
    """Map the ID of each time-aligned annotation to its start and end in the media, in seconds."""
    media = document.findall("HEADER/MEDIA_DESCRIPTOR")
    media.sort(key=lambda descriptor: not descriptor.get("MIME_TYPE", "").startswith("audio"))
    origin_ms = media[0].get("TIME_ORIGIN", 0) if media else 0
    origin_s = parse_time(origin_ms, "TIME_ORIGIN", MILLISECONDS_PER_SECOND)
    times_s = {
        slot.get("TIME_SLOT_ID"): origin_s
        + parse_time(slot.get("TIME_VALUE"), "TIME_VALUE", MILLISECONDS_PER_SECOND)
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT[@TIME_VALUE]")
    }
    return {
        annotation.get("ANNOTATION_ID"): (start_s, end_s)
        for annotation in document.iter("ALIGNABLE_ANNOTATION")
        if (start_s := times_s.get(annotation.get("TIME_SLOT_REF1"))) is not None
        and (end_s := times_s.get(annotation.get("TIME_SLOT_REF2"))) is not None
    }
