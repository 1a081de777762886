<?php
// Harvests JR1 with SoapClient and prints the decoded result as JSON.
[, $wsdl, $location, $release, $soap, $customer] = $argv;
$options = [
    'cache_wsdl' => WSDL_CACHE_NONE,
    'features' => SOAP_SINGLE_ELEMENT_ARRAYS,
    'soap_version' => $soap === '1.2' ? SOAP_1_2 : SOAP_1_1,
];
$client = new SoapClient($wsdl, $options + ($location ? ['location' => $location] : []));
echo json_encode($client->GetReport([
    'Requestor' => ['ID' => 'r', 'Name' => '', 'Email' => ''],
    'CustomerReference' => ['ID' => $customer],
    'ReportDefinition' => [
        'Name' => 'JR1',
        'Release' => $release,
        'Filters' => ['UsageDateRange' => ['Begin' => '2025-01-01', 'End' => '2025-03-31']],
    ],
]));
