"""Notices tell of a change once it has lasted."""

from aadkit import Scene
from aadkit.live.notices import Notices


def test_a_flickering_separation_is_told_only_when_it_has_lasted():
    notices, told = Notices(bads=()), {}
    for tenths in range(100):
        separated = tenths == 51 or tenths >= 70
        for line in notices.on_scene(Scene((), 0, separated), tenths / 10):
            told[tenths] = "not separated" not in line
    assert told == {50: False, 79: True}
