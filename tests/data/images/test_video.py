import av
import numpy as np
import pytest

from attnjax.data.files import given
from attnjax.data.images import video
from attnjax.data.images.limits import UnreadableError
from tests.samples import noise, write

CODECS = {
    "mp4": "libx264",
    "mov": "libx264",
    "mkv": "libx264",
    "avi": "libx264",
    "ts": "libx264",
    "m2ts": "mpeg2video",
    "flv": "libx264",
    "3gp": "mpeg4",
    "mpg": "mpeg2video",
    "wmv": "wmv2",
    "webm": "libvpx",
    "h264": "libx264",
}


def clip(file, count=30, *, stamps=None, pixels=None, codec=None, prepare=None, **options):
    """At 25 frames a second. H.264 stores them out of order."""
    with av.open(str(file), "w", options=options) as container:
        stream = container.add_stream(codec or CODECS[file.suffix[1:]], rate=25)
        stream.width, stream.height, stream.pix_fmt = 48, 40, "yuv420p"
        if prepare:
            prepare(container, stream)
        for stamp in stamps or range(count):
            shown = np.roll(noise(0), stamp, axis=1) if pixels is None else pixels
            frame = av.VideoFrame.from_ndarray(shown, format="rgb24")
            frame.pts = stamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file


def times_and_fault(file):
    times = []
    try:
        for time, _ in video.frames(file):
            times.append(time)
    except UnreadableError as error:
        return times, str(error)
    return times, ""


@pytest.mark.parametrize("suffix", CODECS)
def test_an_intact_clip_gives_every_frame_at_its_time(tmp_path, suffix):
    times, fault = times_and_fault(clip(tmp_path / f"a.{suffix}"))
    assert (times, fault) == (pytest.approx([n / 25 for n in range(30)]), "")


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", None), ("mkv", None), ("avi", "mjpeg")])
def test_dropped_frames_leave_gaps_and_are_no_fault(tmp_path, suffix, codec):
    def full_range(_, stream):
        stream.pix_fmt = "yuvj420p"

    stamps = [0, 1, 2, 9, 10, 30, 31]
    file = clip(tmp_path / f"a.{suffix}", stamps=stamps, codec=codec, prepare=full_range)
    assert times_and_fault(file) == (pytest.approx([n / 25 for n in stamps]), "")


def test_frames_that_an_edit_list_hides_are_no_fault(tmp_path):
    times, fault = times_and_fault(clip(tmp_path / "a.mp4", stamps=range(-20, 30)))
    assert (len(times), fault) == (30, "")


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "avi", "ts", "flv"])
def test_a_file_that_is_cut_short_gives_its_frames_and_says_so(tmp_path, suffix):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    content = clip(tmp_path / f"a.{suffix}", 100, **options).read_bytes()
    times, fault = times_and_fault(write(tmp_path / "cut", content[: len(content) * 3 // 4 + 1]))
    assert 10 < len(times) < 100
    assert "cut short" in fault


def test_a_bad_packet_costs_its_own_frame(tmp_path):
    with av.open(str(file := clip(tmp_path / "a.mp4", 100))) as container:
        packet = list(container.demux())[25]
    content = bytearray(file.read_bytes())
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    times, fault = times_and_fault(write(file, bytes(content)))
    assert 95 <= len(times) < 100
    assert (np.diff(times) > 0).all()
    assert "damaged frames" in fault


def test_a_title_in_latin_1(tmp_path):
    file = clip(tmp_path / "a.avi", prepare=lambda out, _: out.metadata.update(title="M?ller"))
    assert len(times_and_fault(write(file, file.read_bytes().replace(b"M?l", b"M\xfcl")))[0]) == 30


@pytest.mark.parametrize(
    ("degrees", "is_mirrored", "show"),
    [(0, True, np.fliplr), (90, False, np.rot90), (180, True, np.flipud)],
)
def test_the_display_matrix_turns_and_mirrors(tmp_path, degrees, is_mirrored, show):
    def mark(_, stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)

    (_, plain), *_ = video.frames(clip(tmp_path / "plain.mp4", 1))
    (_, marked), *_ = video.frames(clip(tmp_path / "marked.mp4", 1, prepare=mark))
    np.testing.assert_array_equal(marked, show(np.asarray(plain)))


def hlg(nits):
    luminance = nits @ [0.2627, 0.6780, 0.0593] / 1000
    scene = nits / 1000 / luminance ** (0.2 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


@pytest.mark.parametrize(("encode", "transfer"), [(hlg, 18), (pq, 16)])
def test_hdr_looks_as_the_same_scene_does_without_it(tmp_path, encode, transfer):
    colour = np.array([200, 60, 70])
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    signal = encode(203 * (to_bt2020 @ ((colour / 255 + 0.055) / 1.055) ** 2.4))

    def mark(_, stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = transfer, 9

    pixels = np.full((40, 48, 3), (255 * signal).round(), np.uint8)
    (_, picture), *_ = video.frames(clip(tmp_path / "a.mov", 1, pixels=pixels, prepare=mark))
    assert np.abs(np.asarray(picture).mean(axis=(0, 1)) - colour).max() < 8


def test_a_folder_gives_every_clip_whatever_its_name(tmp_path):
    for suffix in ("mp4", "ts", "m2ts", "3gp", "mkv"):
        clip(tmp_path / f"a.{suffix}", 3)
    (tmp_path / "a.mkv").rename(tmp_path / "recording.dat")
    write(tmp_path / "list.m3u8", "#EXTM3U\n#EXTINF:1,\na.ts\n")
    found = given.gather([str(tmp_path)])
    assert [len(list(given.frames(file, 2))) for file in found.clips] == [3] * 5
    assert (found.account.used, sum(found.account.counts().values())) == (5, 1)
