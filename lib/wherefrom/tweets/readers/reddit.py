"""Reader of Reddit comments and submissions: Pushshift and Arctic Shift dumps, and any table with a subreddit."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from wherefrom.runtime.readers.text_columns import Columns
from wherefrom.tweets.readers.post_format import PostFormat, TableLayout
from wherefrom.tweets.readers.role_inference import infer_forum_columns
from wherefrom.tweets.readers.rows import PENDING_REVIEW
from wherefrom.tweets.schema import DELETE

_SIGNATURES = ["subreddit", "subreddit_name", "subreddit_name_prefixed", "author created_utc permalink"]
_ALIASES = {
    # A row may have both a comment and its submission, so the comment's columns come first.
    "user_id": "comment_author author author.name author_name username user",
    "text": "comment_body comment_text comment body selftext post_text content",
    "submitter": "post_author submission_author author",
    "body": "post_text post_body",
    "post_id": "submission_id",
    "comment_id": "",
    "selftext": "",
    "title": "",
    "comment": "comment_body comment_text",
    "community": "subreddit.display_name subreddit subreddit_name_prefixed subreddit_name",
    "description": "author_flair_text",
    "urls": "url",
    "parent_id": "",
    "edited": "",
    "deleted_later": "_meta.was_deleted_later",  # Arctic Shift fetches each post again after 36 hours
    "removed_by_category": "",
}
_MAX_SEARCH_LENGTH = 50_000  # more characters than Reddit allows
_DELETED_BODIES = pa.array(["[deleted]", "[removed]"])
_REMOVAL_PLACEHOLDER_PATTERN = r"(?s)^\[( Removed by (Reddit|moderator)\b.* |deleted by user)\]$"
_NULL_CATEGORY_PATTERN = r"(?i)^(none|null|nan|false)$"
_PENDING_REVIEW_CATEGORY = "automod_filtered"  # a moderator may still approve the post, so no deletion is stored
_DELETED_AUTHOR_PATTERN = r"^(\[\w+\]|None|[Dd]eleted)$"  # Reddit's placeholders, and PRAW's None as scripts write it
_MENTION = re.compile(r"u/(?<![^\W]u/)[\w-]{3,20}", re.ASCII)
_EXTERNAL_URL = re.compile(r"https?://(?!(?:\w+\.)?(?:reddit\.com|redd\.it)\b)[\w.-]{1,260}")
_NULL_STRING = pa.scalar(None, pa.string())


def _adapt_posts(columns: Columns) -> Columns:
    is_comment = pc.coalesce(columns["parent_id"], columns["comment"], columns["comment_id"]).is_valid()
    is_submission = pc.and_not(columns["title"].is_valid(), is_comment)

    # In a comment's row these columns describe its submission, so they are ignored.
    submitters = pc.if_else(is_comment, None, columns["submitter"])
    submission_bodies = pc.if_else(is_comment, None, pc.coalesce(columns["selftext"], columns["body"]))
    submission_ids = pc.if_else(is_comment, None, columns["post_id"])

    authors = pc.replace_substring_regex(pc.coalesce(columns["user_id"], submitters), "^/?u/", "")
    bodies = pc.coalesce(columns["text"], submission_bodies)
    titled_bodies = pc.binary_join_element_wise(columns["title"], bodies.fill_null(""), "\n")
    texts = pc.if_else(is_submission, titled_bodies, bodies).fill_null("")

    raw_ids = pc.coalesce(columns["comment_id"], columns["id"], submission_ids)
    type_prefixes = pc.if_else(is_submission, "t3_", "t1_")
    post_ids = _add_prefix(type_prefixes, pc.replace_substring_regex(raw_ids, "^t[13]_", ""))
    may_share_id = _detect_thread_ids(columns)

    is_deleted, is_pending = _detect_removals(columns, authors, bodies, is_comment)
    is_notice = pc.and_not(pc.and_(is_deleted, post_ids.is_valid()), may_share_id)
    user_ids = pc.if_else(is_deleted, "[deleted]", _add_prefix("reddit:", authors))
    has_edit_time = _match_pattern(columns["edited"], r"^\d{10}")
    return {
        "user_id": pc.if_else(is_notice, None, user_ids),
        "handle": pc.if_else(is_deleted, None, _add_prefix("u/", authors)),
        "name": pa.nulls(len(texts), pa.string()),  # Reddit's `name` is the post's id
        "post_id": post_ids,
        "may_share_id": pc.and_(may_share_id, post_ids.is_valid()),
        "kind": pc.if_else(is_notice, DELETE, _NULL_STRING),
        "skip_reason": pc.if_else(pc.and_not(is_pending, is_deleted), PENDING_REVIEW, _NULL_STRING),
        "text": texts,
        "utc_time": pc.if_else(has_edit_time, columns["edited"], columns["utc_time"]),
        "community": pc.replace_substring_regex(columns["community"], "^/?r/", ""),
        **_extract_links(columns["urls"], texts),
    }


def _detect_removals(
    columns: Columns, authors: pa.Array, bodies: pa.Array, is_comment: pa.Array
) -> tuple[pa.Array, pa.Array]:
    """Return the masks of the posts that are permanently deleted, and of those that await a moderator's review."""
    is_deleted = pc.or_(_match_pattern(authors, _DELETED_AUTHOR_PATTERN), pc.is_in(bodies, _DELETED_BODIES))
    is_deleted = pc.or_(is_deleted, _match_pattern(columns["deleted_later"], "(?i)^true$"))
    # In a row with both a comment and its submission, `removed_by_category` and `title` describe the submission.
    has_both_posts = pc.and_(is_comment, columns["title"].is_valid())
    categories = pc.if_else(has_both_posts, None, columns["removed_by_category"])
    titles = pc.if_else(is_comment, None, columns["title"])
    is_removed = pc.and_not(categories.is_valid(), _match_pattern(categories, _NULL_CATEGORY_PATTERN))
    for contents in (bodies, titles):
        is_removed = pc.or_(is_removed, _match_pattern(contents, _REMOVAL_PLACEHOLDER_PATTERN))
    is_pending = pc.equal(categories, _PENDING_REVIEW_CATEGORY).fill_null(False)
    is_deleted = pc.or_(is_deleted, pc.and_not(is_removed, is_pending))
    return is_deleted, is_pending


def _detect_thread_ids(columns: Columns) -> pa.Array:
    """Return the mask of the texts with only a `post_id`, and of the comments in the row of their submission."""
    lacks_id = pc.coalesce(columns["id"], columns["selftext"]).is_null()
    is_text_without_id = pc.and_(lacks_id, columns["text"].is_valid())
    is_in_submission_row = pc.and_(columns["comment"].is_valid(), columns["title"].is_valid())
    return pc.and_(columns["comment_id"].is_null(), pc.or_(is_text_without_id, is_in_submission_row))


def _extract_links(urls: pa.Array, texts: pa.Array) -> Columns:
    """Return the columns `urls` and `handles`: each post's external URLs and mentions, separated by spaces."""
    contents = pc.binary_join_element_wise(urls.fill_null(""), texts, " ")
    contents = pc.utf8_slice_codeunits(contents, 0, _MAX_SEARCH_LENGTH).to_pylist()
    return {
        "urls": pa.array([" ".join(_EXTERNAL_URL.findall(content)) for content in contents], pa.string()),
        "handles": pa.array([" ".join(_MENTION.findall(content)) for content in contents], pa.string()),
    }


def _match_pattern(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, pattern).fill_null(False)


def _add_prefix(prefix: str | pa.Array, values: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(prefix, values, "")


REDDIT = PostFormat(
    "reddit",
    table=TableLayout(
        _SIGNATURES, _ALIASES, _adapt_posts, text_columns=["title", "selftext"], infer=infer_forum_columns
    ),
)
