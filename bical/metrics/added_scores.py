from bical.metrics.radeval import check_metrics

__all__ = ["check_metrics"]
