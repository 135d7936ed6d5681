import pytest
from browser import browsing, needs_chromium
from videos import encode, serving, sliding


@needs_chromium
def test_a_browser_plays_the_drawn_video(run, tmp_path):
    run("track", encode(tmp_path / "a.mkv", sliding(15), sound="libopus"), "-o", "b.mp4")
    (tmp_path / "index.html").write_text("<video src=b.mp4 muted></video>")
    play = """async () => {
        const video = document.querySelector("video");
        const ended = new Promise((resolve) => (video.onended = resolve));
        await video.play();
        await ended;
        return [video.videoWidth, video.duration, video.webkitAudioDecodedByteCount > 0];
    }"""
    with serving(folder=tmp_path) as url, browsing(url) as page:
        assert page.evaluate(play) == [320, pytest.approx(0.5, abs=0.05), True]
