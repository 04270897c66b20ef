package crm;

import software.amazon.awssdk.enhanced.dynamodb.mapper.annotations.DynamoDbBean;

@DynamoDbBean
public class Address {
  private String street;
  private String city;
  private String unit;

  public String getStreet() { return street; }
  public void setStreet(String street) { this.street = street; }

  public String getCity() { return city; }
  public void setCity(String city) { this.city = city; }

  public String getUnit() { return unit; }
  public void setUnit(String unit) { this.unit = unit; }
}
