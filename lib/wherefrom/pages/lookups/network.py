"""The network features `geoip`, `whois_ip` and `whois_domain`, joined from side files. No request is sent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from wherefrom.pages.lookups.addresses import CountryLookup, Delegations, find_majority_country, open_geoip
from wherefrom.pages.lookups.side_tables import read_entries
from wherefrom.runtime.errors import UserError
from wherefrom.runtime.readers.inputs import format_path
from wherefrom.runtime.spark.engine import broadcast_value
from wherefrom.runtime.storage.client import PathLike
from wherefrom.runtime.workspace import Workspace

_ADDRESS_COUNTRIES = "_address_countries"  # a temporary column: the WHOIS country of each of a page's addresses
_MAX_CACHED_ADDRESSES = 1 << 16


@dataclass(frozen=True)
class Network:
    """The side files of the network features.

    Attributes:
        geoip: An .mmdb database, for the feature `geoip`.
        rir: Delegation files of the regional registries, for `whois_ip`.
        whois: An output of `pages whois` or a table of domains and countries, for `whois_domain`. Its rows for
            IP addresses give `whois_ip` where `rir` does not.
    """

    geoip: PathLike | None = None
    rir: Sequence[PathLike] = ()
    whois: PathLike | None = None

    @property
    def supplied_features(self) -> list[str]:
        """The names of the features whose side file is set."""
        source_by_feature = {"geoip": self.geoip, "whois_ip": self.rir, "whois_domain": self.whois}
        return [feature for feature, source in source_by_feature.items() if source]

    def load_delegations(self, workspace: Workspace) -> Delegations | None:
        """Return the address blocks of the `rir` files, read through `workspace`, or None if there are no files."""
        if not self.rir:
            return None
        return Delegations.read(workspace.find_inputs(self.rir).files)


def join_network_features(workspace: Workspace, pages: DataFrame, network: Network) -> DataFrame:
    """Return `pages` with the network features filled in. A value that no side file applies to is unchanged.

    Args:
        workspace: The workspace that reads and ships the side files.
        pages: Page features.
        network: The side files.
    """
    if not network.supplied_features:
        return pages
    page_columns = pages.columns
    if network.whois:
        registrants = _read_registrant_countries(workspace, network.whois)
        pages = _join_registrant_countries(pages, registrants)
    else:
        pages = pages.withColumn(_ADDRESS_COUNTRIES, F.lit(None).cast("map<string, string>"))

    database = workspace.ship_side_file(network.geoip) if network.geoip else None
    if database and database.source.filesystem_config.scheme == "file":
        open_geoip(format_path(database.source.path))  # an invalid file fails on the driver, before any task runs
    delegations = broadcast_value(workspace.spark, network.load_delegations(workspace))

    def add_address_features(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        look_up_geoip: CountryLookup | None = None
        if database:
            look_up_geoip = lru_cache(_MAX_CACHED_ADDRESSES)(open_geoip(database.get_local_path()))
        look_up_delegation: CountryLookup | None = None
        if delegations.value:
            look_up_delegation = lru_cache(_MAX_CACHED_ADDRESSES)(delegations.value.look_up_country)
        for batch in batches:
            yield _fill_address_features(batch, look_up_geoip, look_up_delegation).select(page_columns)

    return pages.mapInArrow(add_address_features, pages.select(page_columns).schema)


def _read_registrant_countries(workspace: Workspace, path: PathLike) -> DataFrame:
    """Return one row of `domain` and `country` for each domain or IP address in a WHOIS table."""
    outputs = workspace.find_inputs(path).stored
    if outputs and outputs[0].kind == "whois":
        rows = workspace.read_stored_table(outputs[0].path)
    else:
        rows = read_entries(workspace, path, "domains")
    rows = rows.where(F.col("country").isNotNull())
    if outputs and rows.isEmpty():
        raise UserError(f"No domain in {path} has a country. Omit `whois`, or look up the domains again.")
    return rows.groupBy("domain").agg(F.min("country").alias("country"))


def _join_registrant_countries(pages: DataFrame, registrants: DataFrame) -> DataFrame:
    """Return `pages` with `whois_domain` filled in, and with the column `_ADDRESS_COUNTRIES`."""
    pages = pages.join(registrants.toDF("domain", "_domain_country"), "domain", "left")
    pages = pages.withColumn("whois_domain", F.coalesce("_domain_country", "whois_domain", F.lit("")))
    address_lists = pages.select("addresses").distinct()
    addresses = address_lists.withColumn("domain", F.explode("addresses")).join(registrants, "domain")
    country_map = F.map_from_entries(F.collect_list(F.struct("domain", "country")))
    address_countries = addresses.groupBy("addresses").agg(country_map.alias(_ADDRESS_COUNTRIES))
    return pages.join(address_countries, "addresses", "left")


def _fill_address_features(
    batch: pa.RecordBatch, look_up_geoip: CountryLookup | None, look_up_delegation: CountryLookup | None
) -> pa.RecordBatch:
    """Return `batch` with `geoip` and `whois_ip` replaced wherever a row has addresses and a source for them."""
    geoip_countries = []
    whois_countries = []
    address_lists = batch["addresses"].to_pylist()
    whois_entry_lists = batch[_ADDRESS_COUNTRIES].to_pylist()
    for addresses, whois_entries in zip(address_lists, whois_entry_lists, strict=True):
        geoip_country = None
        whois_country = None
        if addresses and look_up_geoip:
            geoip_country = find_majority_country(map(look_up_geoip, addresses))
        if addresses and (look_up_delegation or whois_entries):
            country_by_address = dict(whois_entries or ())
            countries = _iter_holder_countries(addresses, look_up_delegation, country_by_address)
            whois_country = find_majority_country(countries)
        geoip_countries.append(geoip_country)
        whois_countries.append(whois_country)
    for name, values in (("geoip", geoip_countries), ("whois_ip", whois_countries)):
        column = pc.coalesce(pa.array(values, pa.string()), batch[name])
        batch = batch.set_column(batch.schema.get_field_index(name), name, column)
    return batch


def _iter_holder_countries(
    addresses: Sequence[str], look_up_delegation: CountryLookup | None, country_by_address: Mapping[str, str]
) -> Iterator[str | None]:
    """Yield each address's country from the delegation files, or else from the WHOIS table."""
    for address in addresses:
        delegated_country = look_up_delegation(address) if look_up_delegation else None
        yield delegated_country or country_by_address.get(address)
