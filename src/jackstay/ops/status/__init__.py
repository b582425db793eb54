"""`jackstay status`: all parts on one screen."""
