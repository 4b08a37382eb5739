"""The roles of the columns of a table of posts, for names that are no alias. The word lists are model-written."""

import dataclasses

from wherefrom.runtime.readers.column_inference import (
    Role,
    count_words,
    is_prose,
)
from wherefrom.runtime.readers.wrappers import WRAPPER
from wherefrom.tweets.readers.column_values import (
    has_at_handles,
    has_degrees,
    has_letters,
    has_names,
    has_permalinks,
    has_places,
    has_points,
    has_posts,
    has_precise_points,
    has_times,
    may_be_users,
)
from wherefrom.tweets.readers.date_order import ORDERED_TIME_COLUMNS

USER_COLUMNS = ("user_id", "user_id_str", "handle", "ambiguous_name", "permalink_url")

_AUTHOR_WORDS = (
    "user author poster sender account actor from profile creator owner member nutzer benutzer autor verfasser "
    "absender utilisateur auteur usuario utente autore gebruiker uzytkownik kullanici yazar pengguna penulis anvandare "
    "uzivatel felhasznalo utilizator korisnik uporabnik bruger bruker χρήστης کاربر משתמש ผู้ใช้ उपयोगकर्ता "
    "kayttaja пользователь пользователя автор автора користувач "
    "المستخدم الكاتب 用户 用戶 作者 博主 ユーザー 投稿者 사용자 작성자"
)
_LINKING_WORDS = "of the de del du da do di la el l d des der data source properties node attributes meta metadata"
_POST_WORDS = "tweet post status message comment"
_PROFILE_QUALIFIERS = f"{_AUTHOR_WORDS} {_LINKING_WORDS} twitter x"
# A column whose name has one of these words describes another post or user, or the collection.
_FOREIGN_WORDS = (
    "reply replied replies quote quoted retweet retweeted rt repost reblog parent root mention mentions mentioned to "
    "target recipient conversation thread query search keyword keywords term hashtag hashtags media image photo avatar "
    f"video file filename path channel chat group room topic subject wrapper {WRAPPER}"
)
_METRIC_WORDS = (
    "count counts num number total followers following friends favourites favorites likes retweets views shares score "
    "rank index unnamed length size age gender verified type version color colour source client app device model "
    "sentiment emotion zip postcode postal fips phone price amount population confidence probability"
)
TEXT_ROLE = Role(
    "text",
    "the text of the posts",
    "text fulltext tweettext texto texte testo tekst teksti teks "
    "metin текст النص نص 正文 文本 微博正文 本文 テキスト 본문 "
    "content body inhalt contenu contenido conteudo contenuto inhoud tresc icerik isi содержание المحتوى 内容 內容 "
    "微博内容 评论内容 내용 tweet tuit твит التغريدة ツイート 推文 트윗 post beitrag "
    "publicacion publicacao gonderi пост 投稿 message "
    "msg nachricht mensaje mensagem messaggio bericht wiadomosc mesaj pesan viesti meddelande сообщение comment "
    "kommentar commentaire comentario commento komentarz yorum "
    "komentar комментарий 评论 コメント 댓글 caption sentence "
    "selftext toot skeet review",
    qualifiers=f"{_LINKING_WORDS} original orig raw full main plain rendered clean cleaned hit display embedded",
    excluded_words=f"{_FOREIGN_WORDS} note notes remark remarks address adresse bio biography about name translated "
    "translation agent",
    filled_by=("full_text",),
    accepts=lambda values: has_letters(values) and (is_prose(values, 1) or count_words(values[0]) > 1),
    identifies=has_posts,
    is_sparse=False,
)
USER_ROLE = Role(
    "user_id",
    "the author",
    f"{_AUTHOR_WORDS.replace(' profile ', ' ')} userid authorid redditor commenter tweeter speaker participant person "
    "writer reviewer respondent interviewee blogger contributor byline "
    "nutzerid benutzerid",
    qualifiers=f"{_LINKING_WORDS} {_POST_WORDS} id str key hash hashed anon anonymized uuid guid pk nr no twitter by",
    excluded_words=f"{_FOREIGN_WORDS} {_METRIC_WORDS.replace(' source ', ' ')}",
    filled_by=USER_COLUMNS,
    accepts=has_names,
)
HANDLE_ROLE = Role(
    "handle",
    "the author's handle",
    "handle screenname screen username fromusername login nick nickname pseudo pseudonym benutzername nutzername "
    "nomdutilisateur nombredeusuario nomedeusuario nomeutente "
    "gebruikersnaam kullanıcıadı логин никнейм 用户名 用户昵称 昵称 "
    "ユーザー名 닉네임",
    qualifiers=f"{_PROFILE_QUALIFIERS} {_POST_WORDS} name",
    excluded_words=_FOREIGN_WORDS,
    accepts=has_names,
    is_essential=False,
)
LOCATION_ROLE = Role(
    "location",
    "the profile location",
    "location userlocation loc hometown residence standort wohnort ort localisation lieu emplacement ubicacion "
    "localizacion localidad localizacao local localita posizione luogo locatie woonplaats lokalizacja konum lokasi "
    "sijainti plats местоположение локация الموقع 位置 所在地 地点 場所 居住地 위치",
    qualifiers=f"{_PROFILE_QUALIFIERS} {_POST_WORDS} raw text string str name self reported stated perfil profil",
    excluded_words=f"{_FOREIGN_WORDS} home place geo geocoded address near name full",
    accepts=has_letters,
    suggests=has_places,
)
GEOTAG_COLUMNS = ("lat", "lon", "geotag", "lat_lon", "lon_lat")
_NON_GEOTAG_WORDS = f"{_FOREIGN_WORDS} {_METRIC_WORDS.replace(' source ', ' ')} home place centroid"
_GEOTAG_QUALIFIERS = f"{_LINKING_WORDS} {_POST_WORDS} geo gps coord coords coordinates deg degrees wgs"
GEOTAG_ROLE = Role(
    "geotag",
    "the geotags",
    "coordinates coordinate coord coords geotag gps geolocation geopoint koordinaten coordonnees coordenadas "
    "coordinaten wspolrzedne koordinat координаты 坐标 座標 좌표",
    qualifiers=_GEOTAG_QUALIFIERS,
    excluded_words=f"{_NON_GEOTAG_WORDS} user author profile location box bbox embedding vector",
    filled_by=GEOTAG_COLUMNS,
    accepts=has_points,
    identifies=has_precise_points,
)
LATITUDE_ROLE = Role(
    "lat",
    "the latitude",
    "latitude lat breitengrad breite latitud latitudine breedtegraad szerokosc enlem lintang широта 纬度 緯度 위도",
    qualifiers=f"{_GEOTAG_QUALIFIERS} user author",
    excluded_words=_NON_GEOTAG_WORDS,
    accepts=has_degrees,
)
LONGITUDE_ROLE = dataclasses.replace(
    LATITUDE_ROLE,
    column="lon",
    description="the longitude",
    words="longitude lon lng long langengrad laengengrad lange laenge longitud longitudine lengtegraad dlugosc boylam "
    "bujur долгота 经度 經度 経度 경도",
)
TIME_ROLE = Role(
    "time",
    "the time of the posts",
    "created createdat timestamp datetime published posted time date unixtime pubdate zeitstempel zeitpunkt zeit datum "
    "erstellt heure fecha hora czas tarih waktu tanggal дата время 时间 发布时间 日時 投稿日時 날짜",
    qualifiers=f"{_LINKING_WORDS} {_POST_WORDS} at on utc gmt iso unix epoch ms am",
    excluded_words=f"{_FOREIGN_WORDS} {_AUTHOR_WORDS} id join joined since scraped crawled collected retrieved fetched "
    "updated modified ingested loaded inserted indexed",
    filled_by=("utc_time", *ORDERED_TIME_COLUMNS),
    accepts=has_times,
    identifies=has_times,
    is_essential=False,
)
_DESCRIPTION_ROLE = Role(
    "description",
    "the profile description",
    "description bio biography biografie biografia biographie "
    "beschreibung descripcion descricao descrizione 简介 自己紹介",
    qualifiers=_PROFILE_QUALIFIERS,
    excluded_words=_FOREIGN_WORDS,
    accepts=has_letters,
    is_essential=False,
)
_NAME_ROLE = Role(
    "name",
    "the display name",
    "displayname realname fullname name anzeigename nom nombre nome naam имя 名前 이름",
    qualifiers=f"{_PROFILE_QUALIFIERS} display real full",
    excluded_words=_FOREIGN_WORDS,
    accepts=has_letters,
    is_essential=False,
)
_TIME_ZONE_ROLE = Role(
    "time_zone",
    "the time zone",
    "timezone zeitzone",
    qualifiers=_PROFILE_QUALIFIERS,
    accepts=has_letters,
    is_essential=False,
)
ACCOUNT_KEY_ROLE = Role(
    "account_key",
    "the creation time of the account",
    "created joined join since creation",
    qualifiers="user author account profile at date on time",
    is_essential=False,
)
_NON_AUTHOR_WORDS = f"{USER_ROLE.excluded_words} source tweet post status message comment session batch run url"
# In order of priority. These apply to a table in which no name identifies the author.
AUTHOR_CONTENT_ROLES = (
    Role("handle", "the author", excluded_words=_NON_AUTHOR_WORDS, filled_by=USER_COLUMNS, identifies=has_at_handles),
    Role(
        "permalink_url",
        "the URL of the post",
        "permalink url link",
        excluded_words=f"{_FOREIGN_WORDS} expanded",
        filled_by=USER_COLUMNS,
        identifies=has_permalinks,
    ),
)
UNNAMED_USER_ROLE = dataclasses.replace(USER_ROLE, excluded_words=_NON_AUTHOR_WORDS, suggests=may_be_users)
PROFILE_ROLES = (HANDLE_ROLE, LOCATION_ROLE, _DESCRIPTION_ROLE, _NAME_ROLE, _TIME_ZONE_ROLE)
