"""Counting a sensor's lost messages."""

from sim2real_ros.inputs.losses import LossCounter


def counted(messages):
    counter = LossCounter()
    for sequence, stamp in messages:
        counter.add(sequence, stamp)
    return counter.received, counter.lost, round(counter.recent_share, 2)


def test_gaps_in_the_sequence_numbers_are_losses():
    assert counted((number, 0) for number in range(500, 530, 3)) == (10, 18, 0.64)
    assert counted((number, 0) for number in (7, 9, 1, 2)) == (4, 1, 0)


def test_old_losses_stay_counted_but_raise_no_warning():
    assert counted((number, 0) for number in (0, *range(50, 120))) == (71, 49, 0)


def test_without_sequence_numbers_the_stamps_serve():
    assert counted((None, stamp) for stamp in (100, 133, 168, 199, 301, 333)) == (6, 2, 0)
    assert counted([(None, 0)] * 9) == (9, 0, 0)
