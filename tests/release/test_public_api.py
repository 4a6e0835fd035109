from tests.release import public_api


def test_nothing_that_was_released_has_gone_or_changed():
    assert sorted(public_api.pinned() - public_api.current()) == []


def test_all_that_is_public_is_pinned():
    """If the additions are meant, pin them: python -m tests.release.public_api"""
    assert sorted(public_api.current() - public_api.pinned()) == []
