"""The flags of the account that a Mastodon user has moved to do not restrict the old account."""

import json

import pandas as pd
import pytest
from samples import read_posts


def build_status(username, reblog=None, **account_fields):
    account = {"acct": f"{username}@m.example"} | account_fields
    uri = f"https://m.example/users/{username}/statuses/1"
    return {"uri": uri, "content": "hi", "spoiler_text": "", "account": account, "reblog": reblog}


@pytest.mark.parametrize("serialize", [json.dumps, repr])
@pytest.mark.parametrize(("flag", "notice_kind"), [("suspended", "user_suspend"), ("noindex", "user_opt_out")])
def test_serialized_account_ignores_flags_of_moved_account(tmp_path, serialize, flag, notice_kind):
    target = {"acct": "new@b.example", "note": 'it\'s "}" \\', "fields": [{"name": "a"}, {"name": "{"}], flag: True}
    statuses = [
        build_status("ann", moved=target),
        build_status("bob", reblog=build_status("ann", moved=target)),
        build_status("cy", moved=target, **{flag: True}),
        build_status("di", moved=None, source={}, **{flag: True}),
    ]
    table = pd.DataFrame(statuses)
    for column in ("account", "reblog"):
        table[column] = table[column].map(serialize, na_action="ignore")
    table.to_csv(tmp_path / "statuses.csv", index=False)

    rows, _ = read_posts(tmp_path / "statuses.csv")

    assert [(row["kind"], row["user_id"]) for row in rows] == [
        (None, "ann@m.example"),
        (None, "bob@m.example"),
        (notice_kind, "cy@m.example"),
        (notice_kind, "di@m.example"),
    ]
