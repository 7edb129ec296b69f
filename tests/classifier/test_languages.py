import pytest

from everken import Classifier, EverkenError, Text
from everken.embed.languages import badly_read
from everken.encoders import identify, open_encoder
from everken.errors import EverkenWarning

OTHER_SCRIPTS = [
    "我的卡还没到",
    "今天 有 多 热",
    "カードがまだ届きません",
    "카드가 아직 안 왔어요",
    "Где моя карта?",
    "لم تصل بطاقتي بعد",
    "मेरा कार्ड अभी तक नहीं आया",
    "บัตรของฉันยังไม่มา",
    "Η κάρτα μου δεν έφτασε",
    "播放 Lee Aaron 的 专辑",
    "👍👍",
]
ENGLISH = [
    "thanks 👍",
    "Refund for 张伟",
    "Hi, I am Владимир Петров, my card broke",
    "€50 → £40?",
    "ERR_CONN_RESET on node kube-prod-7 v1.2.3",
    "The café’s 5 μg dose",
    "Ｗhere is my card",
]
FRENCH = [
    "Je voudrais annuler mon abonnement",
    "Ma commande n'est pas arrivée",
    "Où est ma facture",
]


@pytest.fixture
def english(data):
    return open_encoder(identify("text")).tokenizer()


def test_what_each_encoder_can_read(english):
    assert [text for text in OTHER_SCRIPTS if english.can_read(text)] == []
    assert [text for text in ENGLISH if not english.can_read(text)] == []
    multilingual = open_encoder(identify("multilingual")).tokenizer()
    assert all(map(multilingual.can_read, OTHER_SCRIPTS + ENGLISH))


def test_a_lesson_is_badly_read_for_one_unreadable_text_or_many_foreign_ones(english):
    assert not badly_read(english, [*ENGLISH, "👍", FRENCH[0]])
    assert badly_read(english, ENGLISH * 500 + OTHER_SCRIPTS[:1])
    assert badly_read(english, FRENCH) and badly_read(english, ENGLISH + FRENCH * 2)


def test_a_german_lesson_takes_the_multilingual_encoder_and_says_so(data):
    model = Classifier()
    with pytest.warns(EverkenWarning, match="taking the encoder multilingual"):
        model.learn(data / "xsid/de/train.csv", shots=2)
    assert model.encoder.name == identify("multilingual").name
    assert model.predict(Text("明天会下雨吗"))[0].label == "weather"


def test_an_english_model_neither_learns_nor_answers_what_it_cannot_read(data):
    model = Classifier()
    model.learn(data / "xsid/en/train.csv", shots=1)
    assert model.encoder.name == identify("text").name
    with pytest.raises(EverkenError, match=r"cannot read this text.*multilingual.*reencode"):
        model.learn(Text("明天会下雨吗", "weather"))
    with pytest.warns(EverkenWarning, match="cannot read 1 text"):
        chinese, emoji = model.predict(
            [Text("明天会下雨吗"), Text("Will it rain? ☔")], reject_rate=0
        )
    assert chinese.unknown and chinese.answer is None and emoji.answer == "weather"


def test_only_the_short_name_takes_all_layers(data):
    short = identify("multilingual")
    full = identify(short.name)
    assert short.all_layers and short.fast and short.head_settings
    assert not full.all_layers and full.fast and full.fingerprint.startswith("36d3f4e3c2ee")
