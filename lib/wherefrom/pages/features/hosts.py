"""The host parser: from a URL to its host name, site, registered domain and top-level domain (TLD)."""

import ipaddress
import re
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import idna
from publicsuffixlist import PSLFILE, PublicSuffixList

# Link shorteners, and archives that give a page an opaque URL. Their TLD is chosen for what it spells.
_REDIRECTORS = """
    a.co adf.ly amzn.eu amzn.to apple.co archive.fo archive.is archive.li archive.md archive.ph archive.today archive.vn
    aka.ms bbc.in bit.do bit.ly bl.ink bloom.bg buff.ly chng.it cnb.cx cnn.it cutt.ly db.tt discord.gg dlvr.it ebay.us
    eepurl.com econ.st engt.co etsy.me fb.me fb.watch flic.kr flip.it forms.gle g.co g.page geni.us gofund.me goo.gl
    hubs.ly huff.to ift.tt instagr.am is.gd j.mp lat.ms lin.ee lnk.to lnkd.in m.me mailchi.mp n.pr nyti.ms
    ouo.io ow.ly perma.cc pin.it po.st politi.co pxlme.me qr.ae rb.gy rebrand.ly redd.it reut.rs s.id sc.mp shor.by
    shorturl.at smarturl.it snip.ly spoti.fi su.pr t.co t.ly tcrn.ch ti.me tiny.cc tinyurl.com tmblr.co tr.im trib.al
    v.gd wa.me wapo.st wp.me youtu.be yhoo.it zpr.io
""".split()
# Sites that host their users' pages under paths.
_CONTENT_HOSTS = """
    about.me academia.edu airbnb.com ameblo.jp archive.org archiveofourown.org artstation.com bandcamp.com beacons.ai
    behance.net bio.link bitbucket.org blogger.com booking.com bsky.app businesswire.com buymeacoffee.com calameo.com
    calendly.com change.org dailymotion.com dev.to deviantart.com dribbble.com einpresswire.com etsy.com eventbrite.com
    facebook.com fanfiction.net fiverr.com flickr.com foursquare.com github.com gitlab.com globenewswire.com
    gofundme.com google.com hubpages.com imgur.com indiegogo.com instagram.com instructables.com issuu.com
    justgiving.com justpaste.it kickstarter.com ko-fi.com linkedin.com linktr.ee lu.ma medium.com meetup.com
    mixcloud.com myspace.com note.com openpr.com pastebin.com patreon.com pinterest.com prezi.com prlog.org
    prnewswire.com prweb.com quora.com reddit.com researchgate.net scoop.it scribd.com slideshare.net soundcloud.com
    steemit.com t.me telegra.ph threads.com threads.net tiktok.com tripadvisor.com trustpilot.com tumblr.com twitch.tv
    twitter.com vimeo.com vk.com wattpad.com x.com yelp.com youtube.com yumpu.com
""".split()
# Sites whose pages have unrelated origins. Each page is located separately, and none locates the site.
PLATFORMS = sorted({*_CONTENT_HOSTS, *_REDIRECTORS})
# Global services and projects whose TLD completes a word, or abbreviates a programming language.
_DOMAIN_HACKS = """
    academia.edu actix.rs cli.rs diesel.rs docs.rs hyper.rs icio.us justpaste.it lib.rs linktr.ee lobste.rs lu.ma
    paper.li repl.it rocket.rs rustup.rs scoop.it serde.rs sr.ht telegra.ph tokio.rs write.as yew.rs
""".split()
_WORLDWIDE_DOMAINS = frozenset(_REDIRECTORS + _DOMAIN_HACKS)
_RESERVED_TLDS = ("example", "internal", "invalid", "local", "localhost", "test")
_HOST_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z][a-z0-9-]{0,62}")
_SCHEME_PREFIX = re.compile(r"(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//")
_TRAILING_DOMAIN = re.compile(r"(?<![a-zA-Z0-9-])[a-zA-Z0-9-]++\.[a-z]+$")
_MAX_HOST_LENGTH = 253


class Host(NamedTuple):
    """A parsed host, in lower-case ASCII. An IP address is its own site and domain.

    Attributes:
        name: The full host name, such as `www.alice.wordpress.com`.
        site: The unit of prediction, such as `alice.wordpress.com`. Each hosted blog is a separate site.
        domain: The registered domain, such as `wordpress.com`.
        tld: The last label, or "" for an IP address.
    """

    name: str
    site: str
    domain: str
    tld: str

    @property
    def is_ip_address(self) -> bool:
        """Whether `name` is an IP address."""
        return not self.tld

    @property
    def name_without_www(self) -> str:
        """The key on which side tables and pages are joined by host."""
        return _remove_www(self.name)

    @property
    def effective_tld(self) -> str:
        """The TLD, or `com` where it does not indicate a country.

        `linktr.ee` is not Estonian, and Blogger served every blog under the TLD of its reader's country.
        """
        if self.domain in _WORLDWIDE_DOMAINS or self.domain.startswith("blogspot."):
            return "com"
        return self.tld

    @property
    def stem(self) -> str:
        """The name without `www` and without `suffix`: `news.bbc` for `news.bbc.co.uk`."""
        return self.name.removeprefix("www.").removesuffix(self.suffix)

    @property
    def suffix(self) -> str:
        """The registry's public suffix with its leading dot, such as `.co.uk`, or "" for a single label."""
        dot_index = self.domain.find(".")
        return self.domain[dot_index:] if dot_index >= 0 else ""


@lru_cache(1 << 8)  # a reader parses each page's URL twice
def parse_host(url: str) -> Host | None:
    """Return the host of `url`, whose scheme is optional, or None if it has no valid host."""
    url = url.strip()
    has_scheme = _SCHEME_PREFIX.match(url)
    if not has_scheme:
        url = f"//{url}"
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    name = parts.hostname
    if not name:
        return None
    # With no scheme, a plain word or an e-mail address would parse as a host.
    if not has_scheme and ("." not in name or "@" in parts.netloc):
        return None
    return _parse_host_name(name.removesuffix("."))


def get_site(name: str) -> str:
    """Return the site of the lower-case host name `name`, or `name` itself if it is invalid."""
    if name.count(".") == 1 and name.isascii():
        return name
    host = _parse_host_name(name)
    return host.site if host else name


def has_known_suffix(host: Host) -> bool:
    """Return whether `host` ends in a suffix of the Public Suffix List, or in a reserved TLD such as `.test`."""
    return host.tld in _RESERVED_TLDS or _load_strict_suffixes().publicsuffix(host.name) is not None


def ends_in_worldwide_domain(text: str) -> bool:
    """Return whether `text` ends in the whole domain of a global service: `m.youtu.be`, but not `dailytelegra.ph`."""
    domain_match = _TRAILING_DOMAIN.search(text)
    return domain_match is not None and domain_match[0] in _WORLDWIDE_DOMAINS


def strip_host_suffix(text: str, host: Host) -> str:
    """Return `text` without the public suffix in each mention of the page's domain.

    Args:
        text: Text of the page. A mention matches in any letter case.
        host: The page's host. On `news.bbc.co.uk`, the text `bbc.co.uk` becomes `bbc`.
    """
    if not host.tld or not host.suffix:
        return text
    text = _strip_domain_suffix(text, host.domain)
    if "xn--" in host.domain:  # text has an internationalized name in Unicode, not in Punycode
        with suppress(UnicodeError):
            text = _strip_domain_suffix(text, idna.decode(host.domain))
    return text


def normalize_ip_address(text: str) -> str | None:
    """Return the canonical form of the IP address `text`, or None if it is invalid or unspecified (0.0.0.0)."""
    try:
        address = ipaddress.ip_address(text.strip().strip("[]"))
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    return None if address.is_unspecified else str(address)


def _strip_domain_suffix(text: str, domain: str) -> str:
    if _fold_case(domain) not in _fold_case(text):  # compiling a pattern takes far longer than this test
        return text
    # A callback for each match would take seconds on a page that repeats the suffix millions of times.
    return _compile_suffix_pattern(domain).sub("", text)


def _fold_case(text: str) -> str:
    """Return `text` without letter case. Turkish pairs its dotted and dotless i differently, so all four are equal."""
    return text.replace("İ", "i").replace("ı", "i").casefold()


@lru_cache(1 << 10)
def _compile_suffix_pattern(domain: str) -> re.Pattern[str]:
    """Return a pattern for the suffix in `domain`, in any letter case. It starts with a dot, which `re` finds fast."""
    _, _, suffix = domain.partition(".")
    return re.compile(rf"\.(?i:{re.escape(suffix)}(?<={re.escape(domain)}))(?![a-zA-Z0-9])")


@lru_cache(1 << 16)
def _parse_host_name(name: str) -> Host | None:
    if len(name) > _MAX_HOST_LENGTH:
        return None
    if not name.isascii():
        try:
            name = idna.encode(name, uts46=True).decode()
        except UnicodeError:
            return None
    if not _HOST_NAME.fullmatch(name):
        address = normalize_ip_address(name)
        return Host(address, address, address, "") if address else None
    name_without_www = _remove_www(name)
    site = _load_site_suffixes().privatesuffix(name_without_www) or name_without_www
    domain = _load_registry_suffixes().privatesuffix(name_without_www) or name_without_www
    if domain.startswith("blogspot."):  # Blogger has a domain in each of about 70 countries
        site_label_count = domain.count(".") + 2  # the domain's labels, and the blog's
        labels = name_without_www.split(".")
        site = ".".join(labels[-site_label_count:])
    tld = name.rpartition(".")[2]
    return Host(name, site, domain, tld)


def _remove_www(name: str) -> str:
    return name.removeprefix("www.") if name.count(".") > 1 else name


@cache
def _load_registry_suffixes() -> PublicSuffixList:
    """Return the suffixes under which domains are registered."""
    return PublicSuffixList(only_icann=True)


@cache
def _load_site_suffixes() -> PublicSuffixList:
    """Return the suffixes under which each name is a separate site: the registries' and the hosting services'."""
    paths = (Path(PSLFILE), files("wherefrom.conf") / "blog-hosts.txt")
    rules = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    return PublicSuffixList(rules)


@cache
def _load_strict_suffixes() -> PublicSuffixList:
    """Return the Public Suffix List without its default rule, which accepts any TLD."""
    return PublicSuffixList(accept_unknown=False)
