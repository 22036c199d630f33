from pathlib import PurePosixPath, PureWindowsPath

import pytest

from attnjax.runtime.paths import common_folder


@pytest.mark.parametrize(
    ("kind", "folders", "expected"),
    [
        (PureWindowsPath, [r"C:\scans\a", r"D:\scans\a", r"c:\Scans\b"], r"C:\scans"),
        (PureWindowsPath, [r"\\server\share\a", r"C:\a"], r"\\server\share\a"),
        (PurePosixPath, ["/scans/ab", "/scans/a/b"], "/scans"),
        (PurePosixPath, ["/a", "/b"], "/"),
        (PurePosixPath, ["a/b", "c"], "."),
    ],
)
def test_the_common_folder_passes_over_other_drives(kind, folders, expected):
    assert common_folder(list(map(kind, folders))) == kind(expected)
