import torch
from acclimate.core.export.novelty import Novelty


def bursts(centres, each):
    groups = torch.arange(len(centres)).repeat_interleave(each)
    return centres[groups] + 0.02 * torch.randn(len(groups), centres.shape[1]), groups


def test_a_few_uniform_classes_still_show_a_strange_image():
    torch.manual_seed(0)
    centres = torch.randn(3, 16)
    novelty = Novelty(*bursts(centres, 30))
    assert novelty(bursts(centres, 5)[0]).max() < 0.5 < novelty(torch.randn(20, 16)).min()


def test_another_burst_of_frames_is_not_strange():
    torch.manual_seed(0)
    novelty = Novelty(*bursts(torch.randn(100, 16), 5))
    assert (novelty(torch.randn(200, 16)) > 0.5).float().mean() < 0.15
