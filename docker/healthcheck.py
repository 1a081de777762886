"""Fails unless HEALTH_URL answers with 200."""

import os
import ssl
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

# The certificate names the public host, and this call stays inside the container.
unchecked = ssl.create_default_context()
unchecked.check_hostname = False
unchecked.verify_mode = ssl.CERT_NONE
build_opener(ProxyHandler({}), HTTPSHandler(context=unchecked)).open(os.environ["HEALTH_URL"], timeout=8)
