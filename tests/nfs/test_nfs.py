import platform
import sys
from pathlib import Path

import pytest

from nfs.guest import PROGRAMS, UnfitError, run_in_guest
from nfs.inside import two_nights
from services import need


@pytest.mark.skipif(platform.machine() != "x86_64", reason="User-mode Linux needs x86")
def test_hosts_that_share_a_store_by_nfs_see_what_the_others_did(tmp_path, monkeypatch):
    need(*PROGRAMS)
    two_nights()  # this also compiles the kernel, which would take long in the guest
    monkeypatch.setenv("LOCAL_STORE", str(tmp_path / "s.lowbow"))
    inner = [Path(__file__).with_name("inside.py"), "-n0", "-q", "--tb=short", "-pno:cacheprovider"]
    try:
        status, output = run_in_guest(tmp_path, sys.executable, "-m", "pytest", *inner)
    except UnfitError as error:
        pytest.skip(str(error))
    assert status == 0, output
