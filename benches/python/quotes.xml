<?xml version="1.0" encoding="UTF-8"?>
<!-- The message of the benchmarks of tables: 64 bytes with its header. -->
<sbe:messageSchema xmlns:sbe="http://fixprotocol.io/2016/sbe" package="quotes" id="1" version="0">
  <types>
    <composite name="messageHeader">
      <type name="blockLength" primitiveType="uint16"/>
      <type name="templateId" primitiveType="uint16"/>
      <type name="schemaId" primitiveType="uint16"/>
      <type name="version" primitiveType="uint16"/>
    </composite>
    <composite name="Price">
      <type name="mantissa" primitiveType="int64"/>
      <type name="exponent" primitiveType="int8" presence="constant">-4</type>
    </composite>
    <enum name="Side" encodingType="uint8">
      <validValue name="BUY">0</validValue>
      <validValue name="SELL">1</validValue>
    </enum>
    <set name="Flags" encodingType="uint8">
      <choice name="implied">0</choice>
      <choice name="last">1</choice>
    </set>
    <type name="Symbol" primitiveType="char" length="8"/>
  </types>
  <sbe:message name="Quote" id="1">
    <field name="number" id="1" type="int64"/>
    <field name="time" id="2" type="int64"/>
    <field name="price" id="3" type="Price"/>
    <field name="rate" id="4" type="double"/>
    <field name="symbol" id="5" type="Symbol"/>
    <field name="size" id="6" type="int32"/>
    <field name="instrument" id="7" type="uint32"/>
    <field name="orders" id="8" type="int32"/>
    <field name="venue" id="9" type="uint16"/>
    <field name="side" id="10" type="Side"/>
    <field name="flags" id="11" type="Flags"/>
  </sbe:message>
</sbe:messageSchema>
