import sys
from pathlib import Path

import pytest

from nfs.guest import PROGRAMS, UnfitError, run_in_guest
from services import need


def test_hosts_that_share_a_store_by_nfs_see_what_the_others_did(tmp_path):
    need(*PROGRAMS)
    inner = [Path(__file__).with_name("inside.py"), "-n0", "-q", "--tb=short", "-pno:cacheprovider"]
    try:
        status, output = run_in_guest(tmp_path, sys.executable, "-m", "pytest", *inner)
    except UnfitError as error:
        pytest.skip(str(error))
    assert status == 0, output
