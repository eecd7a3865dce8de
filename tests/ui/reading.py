"""Finding things on a page of Streamlit's AppTest."""


def named(widgets, label):
    (found,) = [widget for widget in widgets if widget.label.startswith(label)]
    return found


def words(elements):
    """Their text, without the escapes that keep it literal."""
    return " ".join(element.value for element in elements).replace("\\", "").replace("\u2060", "")
