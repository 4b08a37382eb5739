"""Detect an input that lacks the posts of the earlier runs, whose rows an output would then lose."""

from collections.abc import Callable

from wherefrom.runtime.errors import UserError
from wherefrom.tweets.incremental.changes import UserChanges

NoticeCounter = Callable[[], int]  # returns the number of withdrawal notices and exclusions that can explain a loss

_MAX_LOST_SHARE = 0.1  # of the earlier users, in an input that repeats fewer users than it has lost
_REMEDY = (
    "`previous` stores no posts, so their history would be lost. Give all posts so far, such as the users table that "
    "`tweets extract LAST_USERS NEW_POSTS` writes. To replace the earlier rows instead, omit `previous`."
)


def validate_has_history(changes: UserChanges, count_notices: NoticeCounter | None) -> None:
    """Raise `UserError` if `changes` are those of one night's posts without the earlier ones.

    Args:
        changes: The differences from the input of `previous`.
        count_notices: Is called only if many users are lost. Each notice excuses one of them. None excuses none.
    """
    earlier_count = changes.changed + changes.unchanged + changes.removed
    if _lacks_history(earlier_count, changes.removed + changes.shortened, changes.unchanged, count_notices):
        raise UserError(
            f"The input lacks {changes.removed:,} of the {earlier_count:,} users of `previous`, and has fewer posts "
            f"of {changes.shortened:,} others. {_REMEDY}"
        )


def validate_user_count(user_count: int, earlier_count: int, count_notices: NoticeCounter | None) -> None:
    """Raise `UserError` if the numbers of users alone show a loss that `validate_has_history` would reject.

    Args:
        user_count: The number of users in the input.
        earlier_count: The number of users in `previous`.
        count_notices: As in `validate_has_history`.
    """
    if _lacks_history(earlier_count, earlier_count - user_count, user_count, count_notices):
        raise UserError(f"The input has only {user_count:,} users, and `previous` has {earlier_count:,}. {_REMEDY}")


def _lacks_history(
    earlier_count: int, lost_count: int, unchanged_count: int, count_notices: NoticeCounter | None
) -> bool:
    excess_count = lost_count - max(unchanged_count, _MAX_LOST_SHARE * earlier_count)
    if excess_count <= 0:
        return False
    notice_count = count_notices() if count_notices else 0
    return notice_count < excess_count
