"""The role of a page in its site, as far as its URL shows it."""

import re

from wherefrom.pages.features.hosts import PLATFORMS, Host

# The last path segment of a page on which a site describes itself. `-` also stands for `_` and for no separator.
_SELF_DESCRIPTION_SEGMENTS = """
    about about-us about-me who-we-are our-story company company-profile contact contacts contact-us get-in-touch
    imprint legal legal-notice terms terms-of-use terms-of-service terms-and-conditions
    impressum kontakt kontakty kontakti kontakta-oss ueber-uns uber-uns agb mentions-legales nous-contacter
    contactez-nous a-propos qui-sommes-nous cgv contacto contactos contactenos contactanos quienes-somos nosotros
    sobre-nosotros aviso-legal contato fale-conosco quem-somos sobre sobre-nos contatti chi-siamo note-legali over-ons
    colofon om-oss om-os yhteystiedot o-nas o-nama kapcsolat rolunk despre-noi iletisim hakkimizda kunye kontak
    tentang-kami hubungi-kami lien-he gioi-thieu
""".split()
_SEGMENT_ALTERNATIVES = "|".join(segment.replace("-", "[-_]?") for segment in _SELF_DESCRIPTION_SEGMENTS)
_MAX_SEGMENT_LENGTH = max(map(len, _SELF_DESCRIPTION_SEGMENTS))
# Valid in Python and in Java, so that Spark can apply it.
SELF_DESCRIPTION_PATTERN = (
    rf"(?i)/(?<!//)(?<!^/)(?=[a-z_-]{{1,{_MAX_SEGMENT_LENGTH}}}+(?:[/.?#]|$))"  # few segments try the alternatives
    rf"(?:{_SEGMENT_ALTERNATIVES})(?:/index)?(?:\.[a-z]{{3,5}})?/?(?:[?#]|$)"
)

_SELF_DESCRIPTION = re.compile(SELF_DESCRIPTION_PATTERN)
_PATH_SEGMENT = re.compile(r"[^/]/[^/?#]")
_PLATFORM_SITES = frozenset(PLATFORMS)


def is_self_description_url(url: str) -> bool:
    """Return whether `url` is that of a contact, about, imprint or legal page."""
    return _SELF_DESCRIPTION.search(url) is not None


def is_hosted_page(url: str, host: Host) -> bool:
    """Return whether `url`, whose host is `host`, is on a platform and is not its home page."""
    return host.site in _PLATFORM_SITES and _PATH_SEGMENT.search(url) is not None
