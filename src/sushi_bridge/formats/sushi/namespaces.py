SOAP_11 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP_12 = "http://www.w3.org/2003/05/soap-envelope"

SUSHI = "http://www.niso.org/schemas/sushi"
SUSHI_10 = f"{SUSHI}/1_0"
VERSIONED_SUSHI = (SUSHI_10, f"{SUSHI}/1_3", f"{SUSHI}/1_5")
SUSHI_COUNTER = "http://www.niso.org/schemas/sushi/counter"
COUNTER = "http://www.niso.org/schemas/counter"
SERVICE = "SushiService"

WSDL = "http://schemas.xmlsoap.org/wsdl/"
WSDL_SOAP_11 = "http://schemas.xmlsoap.org/wsdl/soap/"
WSDL_SOAP_12 = "http://schemas.xmlsoap.org/wsdl/soap12/"
XSD = "http://www.w3.org/2001/XMLSchema"
XSI = "http://www.w3.org/2001/XMLSchema-instance"
