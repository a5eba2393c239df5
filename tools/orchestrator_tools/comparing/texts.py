"""The fixed texts of a fingerprint. They are varied, since a repeated token hides the damage."""

EDITION = 1  # raise it with any change here: stored fingerprints are of the old texts

SHORT = {
    "story": (
        "The ferry was late again, so Marta bought a coffee and sat down on the harbour wall. An old man was "
        "mending a net beside her. He told her that the wind would turn before evening, and that nobody who "
        "knew the island would try to cross until it did. She thanked him, looked at her watch, and "
        "decided to"
    ),
    "science": (
        "Plants take in carbon dioxide through small openings in their leaves. With the energy of sunlight, "
        "they combine it with water to make sugar, and release oxygen into the air. On hot days the openings "
        "close to save water, which slows growth. Desert plants avoid this problem by opening them only at"
    ),
    "code": (
        'def count_words(path):\n    """Return how often each word occurs in a file."""\n    counts = {}\n'
        "    with open(path) as file:\n        for line in file:\n"
        "            for word in line.lower().split():\n"
        "                counts[word] = counts.get(word, 0) + 1\n    return sorted(counts.items(), key="
    ),
    "figures": (
        "A baker sells 12 loaves on Monday and 18 on Tuesday, at 3 euros each. Flour costs her 25 euros a "
        "week. In all she sells 12 + 18 = 30 loaves, which bring in 30 * 3 = 90 euros. After paying for the "
        "flour, she keeps 90 - 25 = 65 euros. In French one would say: il lui reste soixante-cinq"
    ),
}
CHAT, LONG = "chat", "long"
MESSAGES = [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "content": "Hello! How can I help?"},
    {"role": "user", "content": "My bicycle has a flat tire. What should I do?"},
]
REPLY = (
    "First, take the wheel off and pull out the inner tube. Pump in a little air and listen for the leak, or "
    "hold the tube under water and look for bubbles. Dry the spot, glue a patch over the hole, and check the "
    "tire for glass before you put"
)
# It is only cut into tokens. Tokenizers part at digits, spaces, contractions, accents and other scripts.
TO_CUT = (
    "In 2024, they'd paid $1,234,567.89 (12.5%) -- I'M SURE it's\tcamelCase_or snake!\n\n    if x==[]:\r\n"
    "Grüße, naïve cafe\u0301; Привет, мир. 你好世界。こんにちは 🙂👍 https://example.org/a?b=1   end"
)

_NAMES = ("Anna", "Boris", "Chen", "Dalia", "Emil", "Farah", "Gustav", "Hana", "Ivan", "Julia", "Kofi")
_TOWNS = ["Oslo", "Lima", "Cairo", "Perth", "Quebec", "Delhi", "Porto", "Seoul", "Dakar", "Riga", "Boston"]
_TOWNS += ["Naples", "Hanoi"]
_GOODS = ("lanterns", "apples", "ropes", "maps", "bells", "blankets", "nails")
_OPENING = (
    "The keeper of the northern lighthouse, Orla Quennell, hid the spare key under a green watering can "
    "behind the goat shed. Her brother Tobias left his violin with a dentist in Valparaiso, and never came "
    "back for it."
)


def long_text(entries: int) -> str:
    """A ledger, whose end can be told only from its beginning. An entry has about 16 tokens."""
    lines = (
        f"{_NAMES[n % 11]} from {_TOWNS[n % 13]} delivered {n * 37 % 89 + 2} {_GOODS[n % 7]} on day {n + 1}."
        for n in range(entries)
    )
    return "\n".join([f"Note: {_OPENING}", *lines, f"The note at the top said: {_OPENING} That is why"])
