import threading
import time

from diag_core.ui.preloading import Turns


def test_a_page_waits_for_the_step_in_progress_and_goes_before_the_next():
    turns, order = Turns(), []
    with turns.step():
        page = threading.Thread(target=turns.page()(order.append), args=["page"])
        page.start()
        time.sleep(0.2)
        order.append("first step")
    with turns.step():
        order.append("second step")
    page.join()
    assert order == ["first step", "page", "second step"]


def test_pages_run_together_and_hold_back_the_preloader():
    turns, stepped = Turns(), threading.Event()
    with turns.page(), turns.page():
        threading.Thread(target=turns.step()(stepped.set)).start()
        assert not stepped.wait(0.2)
    assert stepped.wait(10)
