from tests.support.mock_decisions import service

__all__ = ["service"]
