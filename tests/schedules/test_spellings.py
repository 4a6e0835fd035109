import pytest

from dispatcher.model.schedule import define_schedule


def define(**options):
    return define_schedule("s", "task", None, options, default_timezone="UTC")


@pytest.mark.parametrize(
    ("option", "typed", "mend"),
    [
        ("cron", "0 5 * * * Europe/Amsterdam", 'cron="0 5 * * *", timezone="Europe/Amsterdam"'),
        ("cron", "CRON_TZ=Asia/Tokyo @daily", 'cron="@daily", timezone="Asia/Tokyo"'),
        ("cron", "@every 5m", 'every="5m"'),
        ("cron", "every 5 minutes", 'every="5m"'),
        ("cron", "rate(1 hour)", 'every="1h"'),
        ("cron", "weekly", 'cron="@weekly"'),
        ("cron", "0 0 12 * * ?", 'cron="0 12 * * *"'),
        ("cron", "0 15 10 ? * 6#3 *", 'cron="15 10 * * fri#3"'),
        ("cron", "0 0 9 ? * 2-6", 'cron="0 9 * * mon-fri" if Sunday is 1.* or cron="0 9 * * 2-6"'),
        ("cron", "*/30 * * * * *", 'every="30s"'),
        ("cron", "cron(0 18 ? * 2-6 *)", 'cron="0 18 * * mon-fri"'),
        ("every", "weekly", 'cron="@weekly"'),
        ("every", "every minute", 'every="1m"'),
        ("interval", "0 5 * * *", 'cron="0 5 * * *"'),
    ],
)
def test_another_schedulers_spelling_gets_its_rewrite(option, typed, mend):
    with pytest.raises(ValueError, match="is not how that is spelt here") as refusal:
        define(**{option: typed})
    for part in mend.split(".*"):
        assert part in str(refusal.value)


@pytest.mark.parametrize(
    ("cron", "debian", "kept"),
    [
        ("0 17 */1 * 1-5", '"0 17 * * 1-5"', '"0 17 1-31 * 1-5"'),
        ("0 17 1 * */1", '"0 17 1 * *"', '"0 17 1 * 0-6"'),
        ("0 17 */2 * 1-5", "test the weekday", '"0 17 1-31/2 * 1-5"'),
    ],
)
def test_days_that_debian_reads_otherwise_get_both_rewrites(cron, debian, kept):
    warning = define(cron=cron).warning()
    assert debian in warning
    assert kept in warning
    assert define(cron=kept.strip('"')).warning() is None


@pytest.mark.parametrize("cron", ["0 17 * * 1-5", "0 0 */2 * *", "0 0 1 * 1", "@weekly"])
def test_other_expressions_get_no_warning(cron):
    assert define(cron=cron).warning() is None
