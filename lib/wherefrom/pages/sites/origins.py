"""Group pages into units, by their URLs, and units into origins, by the languages of their selected pages.

Pages are selected for each *unit*, and a prediction is made for each *origin*. Both are usually the site. On a platform
each user's page is one. If most of a site's pages are on subdomains, each host is a unit. Those units are one origin,
unless they are many or in several languages: then the site is *multi-tenant*, and each is an origin.
"""

from collections.abc import Collection

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from wherefrom.pages.features.extraction import PAPER_FEATURES, URL_HOST
from wherefrom.pages.features.hosts import PLATFORMS
from wherefrom.pages.readers.index import CONTENT_HASH
from wherefrom.runtime.spark.frames import is_one_of

UNIT = "_unit"
UNITS = "_units"  # the units of an origin
ORIGIN = "_origin"
GROUP = "_group"  # the units that may prove to be one origin
IS_RESOLVED = "_is_resolved"  # a national TLD or a known site gives the country
IS_MOSTLY_SUBDOMAINS = "_is_mostly_subdomains"

MAX_MAIN_HOST_SHARE = 0.1  # of the pages of a site that is mostly on subdomains
MIN_MANY_HOST_BITS = 7  # of a 64-bit sketch of a site's hosts: about 8 subdomains
MIN_TENANT_LANGUAGES = 3  # on subdomains that are not named after a language, if the main host has more pages

# With an archive's prefix, a scheme or neither.
_HOME_PAGE = r"(?i)^(?:[^?#]*//)?[^/?#]++(?:/(?:(?:index|default|home)(?:\.[a-z]{3,5})?/?)?)?(?:#.*)?$"
_LOCALE_HOST = r"^[a-z]{2}(?:-[a-z]{2,4})?\."


def find_split_sites(statistics: DataFrame) -> DataFrame | None:
    """Return the sites of `statistics` whose hosts are separate units, or None if there is none."""
    host_count = F.bit_count("host_bits")
    main_host_share = F.col("main_host_pages") / F.col("pages")
    has_many_hosts = host_count >= MIN_MANY_HOST_BITS
    is_mostly_subdomains = main_host_share < MAX_MAIN_HOST_SHARE
    can_have_tenants = (host_count > MIN_TENANT_LANGUAGES) & ~has_many_hosts
    can_have_tenants &= main_host_share <= 1 / (MIN_TENANT_LANGUAGES + 1)
    sites = statistics.where((is_mostly_subdomains & (host_count > 1)) | can_have_tenants)
    if sites.coalesce(1).isEmpty():
        return None
    return sites.select(
        "site", has_many_hosts.alias("_has_many_hosts"), is_mostly_subdomains.alias(IS_MOSTLY_SUBDOMAINS)
    )


def add_unit_columns(pages: DataFrame, split_sites: DataFrame | None, resolving_tlds: Collection[str]) -> DataFrame:
    """Return `pages` with `UNIT`, `GROUP`, `IS_RESOLVED` and `IS_MOSTLY_SUBDOMAINS`.

    Rows with no URL share a unit only if their features are equal.

    Args:
        pages: Page features, with the columns of `join_known_sites` if there are known sites.
        split_sites: The result of `find_split_sites`.
        resolving_tlds: The TLDs that give a site's country.
    """
    site = F.col("site")
    host = F.col(URL_HOST)
    is_resolved = F.coalesce(is_one_of("tld", resolving_tlds), F.lit(False))
    resolved_unit = site
    if "known_country" in pages.columns:
        is_resolved |= F.col("known_country").isNotNull()
        resolved_unit = F.when(F.col("known_by_host"), host).otherwise(site)
    platform_unit = F.when((host == site) & is_home_page(), site).otherwise(F.col("url"))
    fixed_unit = F.when(is_resolved, resolved_unit).when(is_one_of("site", PLATFORMS), platform_unit)
    split_unit = F.when(F.col("_has_many_hosts").isNotNull(), host)
    tenant_unit = F.when(F.col("_has_many_hosts"), host)
    fallback_units = (site, hash_features().cast("string"))
    columns = {
        UNIT: F.coalesce(fixed_unit, split_unit, *fallback_units),
        GROUP: F.coalesce(fixed_unit, tenant_unit, *fallback_units),
        IS_RESOLVED: is_resolved,
    }
    if split_sites is None:
        pages = pages.withColumns(dict.fromkeys(["_has_many_hosts", IS_MOSTLY_SUBDOMAINS], F.lit(None).cast("boolean")))
    else:
        pages = pages.join(split_sites, "site", "left")
    return pages.withColumns(columns).drop("_has_many_hosts")


def add_origin_columns(pages: DataFrame) -> DataFrame:
    """Return `pages`, the parsed pages of all units, with `ORIGIN` and `UNITS`. They are partitioned by `GROUP`."""
    group = Window.partitionBy(GROUP)
    language = F.when(F.col("language") != "", F.col("language"))
    is_named_subdomain = (F.col(URL_HOST) != F.col("site")) & ~F.col(URL_HOST).rlike(_LOCALE_HOST)
    language_count = F.size(F.collect_set(language).over(group))
    tenant_language_count = F.size(F.collect_set(F.when(is_named_subdomain, language)).over(group))
    is_multi_tenant = F.col(IS_MOSTLY_SUBDOMAINS) & (language_count > 1)
    is_multi_tenant |= tenant_language_count >= MIN_TENANT_LANGUAGES
    group_units = F.collect_set(UNIT).over(group)
    columns = {
        ORIGIN: F.when(is_multi_tenant, F.col(UNIT)).otherwise(F.col(GROUP)),
        UNITS: F.when(is_multi_tenant, F.array(UNIT)).otherwise(group_units),
    }
    return pages.withColumns(columns)


def is_hosted_origin() -> Column:
    """Return whether a row's `ORIGIN` is a user's page on a platform, which says nothing about the platform."""
    return is_one_of("site", PLATFORMS) & ~F.col(IS_RESOLVED) & (F.col(ORIGIN) != F.col("site"))


def is_tenant_origin() -> Column:
    """Return whether a row's `ORIGIN` is a host that is predicted apart from its site, other than on a platform."""
    return (F.col(ORIGIN) != F.col("site")) & ~is_one_of("site", PLATFORMS)


def is_home_page() -> Column:
    """Return whether a row's `url` is the home page of its host."""
    return F.col("url").rlike(_HOME_PAGE)


def hash_version() -> Column:
    """Return a hash of a row's content, or of its features if they were stored without it."""
    return F.coalesce(CONTENT_HASH, hash_features())


def hash_features() -> Column:
    """Return a hash of a row's features."""
    scalars = F.concat_ws("\0", *(F.coalesce(name, F.lit("\1")) for name in PAPER_FEATURES))
    return F.xxhash64(scalars, F.map_keys("clues"), F.map_values("clues"), "words", "links", "addresses")
